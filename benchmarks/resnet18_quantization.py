"""Logit signal-to-noise of pretrained ResNet-18 at 8 bits, against ONNX Runtime's static quantisation.

Both calibrate on the same crops of scikit-learn's two photographs, and are scored on other crops.
It needs huggingface_hub, safetensors and pillow besides the test extra, and downloads 47 MB once.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from PIL import Image
from safetensors.torch import load_file
from sklearn.datasets import load_sample_images

import irc_compiler as irc

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from support.torch_models import ResNet18

SIZE = 224
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def crops(count, seed):
    photographs, random, found = load_sample_images().images, np.random.default_rng(seed), []
    for index in range(count):
        photograph = photographs[index % len(photographs)]
        side = random.integers(SIZE * 2 // 3, min(photograph.shape[:2]))
        top, left = (random.integers(extent - side + 1) for extent in photograph.shape[:2])
        crop = Image.fromarray(photograph[top : top + side, left : left + side]).resize((SIZE, SIZE))
        found.append(((np.asarray(crop, np.float32) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1))
    return np.ascontiguousarray(found)


class Reader(quantization.CalibrationDataReader):
    def __init__(self, images):
        self.feeds = ({"x": image[None]} for image in images)

    def get_next(self):
        return next(self.feeds, None)


def with_onnxruntime(model, calibration):
    with tempfile.TemporaryDirectory() as folder:
        exact, quantized = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        torch.onnx.export(model, (torch.zeros(1, 3, SIZE, SIZE),), exact, input_names=["x"], dynamo=False)
        quantization.quantize_static(exact, quantized, Reader(calibration), per_channel=True)
        options = onnxruntime.SessionOptions()
        # Without this, its 8-bit products saturate on x86 processors that lack VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        session = onnxruntime.InferenceSession(quantized, options)
    return lambda images: np.concatenate([session.run(None, {"x": image[None]})[0] for image in images])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calibration", type=int, default=32, help="crops to calibrate on")
    parser.add_argument("--test", type=int, default=32, help="crops to score on")
    arguments = parser.parse_args()
    model = ResNet18().eval().requires_grad_(False)
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    calibration, test = crops(arguments.calibration, seed=0), crops(arguments.test, seed=1)
    exact, scores = model(torch.from_numpy(test)).numpy(), {}
    for name, quantize in (("ONNX Runtime", with_onnxruntime), ("irc", irc.compile_torch_model)):
        wall, processor = time.perf_counter(), time.process_time()
        quantized = quantize(model, calibration)
        taken = f"{time.perf_counter() - wall:.0f} s ({time.process_time() - processor:.0f} s of CPU)"
        logits = quantized(test)
        scores[name] = 10 * np.log10(np.square(exact).sum() / np.square(logits - exact).sum())
        same = f"same top class on {(logits.argmax(1) == exact.argmax(1)).sum()} of {len(test)}"
        print(f"{name:13}{scores[name]:6.2f} dB, {same}, quantised in {taken}", flush=True)
    return 0 if scores["irc"] >= scores["ONNX Runtime"] else "irc is noisier than ONNX Runtime"


if __name__ == "__main__":
    sys.exit(main())
