"""Well-known architectures with random weights. Import this only after `need_module("torch")`."""

import torch
from torch import nn
from torch.nn import functional as F


def randomized(model, seed=0):
    """In eval mode, with weights that keep signals alive and norms that are far from the identity."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            if not tensor.is_floating_point():
                continue
            if tensor.dim() > 1:
                tensor.normal_(0, (1.5 / tensor[0].numel()) ** 0.5, generator=generator)
            elif name.endswith(("weight", "running_var")):
                tensor.uniform_(0.6, 1.4, generator=generator)
            else:
                tensor.normal_(0, 0.1, generator=generator)
    return model.eval()


def calibrated(model, shape):
    """Random, but with batch-norm statistics from data. Without them a deep network forgets its input."""
    randomized(model)
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d):
            norm.train().momentum = 1.0
    with torch.no_grad():
        model(torch.randn(8, *shape[1:], generator=torch.Generator().manual_seed(1)))
    return model.eval()


def conv_unit(inputs, outputs, size=1, stride=1, groups=1, activation=None):
    layers = [nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)]
    layers.append(nn.BatchNorm2d(outputs))
    return nn.Sequential(*layers, *([activation(inplace=True)] if activation else []))


class ResidualBlock(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = conv_unit(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        y = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        y += self.downsample(x)
        return self.relu(y)


class ResNet18(nn.Module):
    """Its parameters have torchvision's names."""

    def __init__(self, classes=1000, width=64):
        super().__init__()
        self.conv1 = nn.Conv2d(3, width, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.relu = nn.ReLU(inplace=True)
        self.maxpool = nn.MaxPool2d(3, 2, 1)
        for stage in range(4):
            inputs, outputs = width << max(stage - 1, 0), width << stage
            blocks = ResidualBlock(inputs, outputs, outputs // inputs), ResidualBlock(outputs, outputs, 1)
            self.add_module(f"layer{stage + 1}", nn.Sequential(*blocks))
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(8 * width, classes)

    def forward(self, x):
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(torch.flatten(self.avgpool(x), 1))


class SqueezeExcite(nn.Module):
    def __init__(self, channels):
        super().__init__()
        narrow = -(-channels // 32) * 8
        self.fc1, self.fc2 = nn.Conv2d(channels, narrow, 1), nn.Conv2d(narrow, channels, 1)

    def forward(self, x):
        return x * F.hardsigmoid(self.fc2(self.fc1(F.adaptive_avg_pool2d(x, 1)).relu()))


class Bottleneck(nn.Module):
    def __init__(self, inputs, wide, outputs, size, stride, activation, excite=False):
        super().__init__()
        self.residual = stride == 1 and inputs == outputs
        self.conv = nn.Sequential(
            *([conv_unit(inputs, wide, activation=activation)] if wide != inputs else []),
            conv_unit(wide, wide, size, stride, wide, activation),
            *([SqueezeExcite(wide)] if excite else []),
            conv_unit(wide, outputs),
        )

    def forward(self, x):
        return x + self.conv(x) if self.residual else self.conv(x)


class MobileNetV2(nn.Module):
    STAGES = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))
    """Channels, blocks and the first block's stride."""

    def __init__(self, classes=1000, stages=STAGES):
        super().__init__()
        layers, inputs = [conv_unit(3, 32, 3, 2, activation=nn.ReLU6)], 32
        for outputs, blocks, first_stride in stages:
            for stride in [first_stride] + [1] * (blocks - 1):
                wide = inputs if len(layers) == 1 else 6 * inputs
                layers.append(Bottleneck(inputs, wide, outputs, 3, stride, nn.ReLU6))
                inputs = outputs
        self.features = nn.Sequential(*layers, conv_unit(inputs, 4 * inputs, activation=nn.ReLU6))
        self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(4 * inputs, classes))

    def forward(self, x):
        return self.classifier(F.adaptive_avg_pool2d(self.features(x), (1, 1)).flatten(1))


class MobileNetV3(nn.Module):
    """The small one."""

    BLOCKS = (
        (16, 16, 3, 2, nn.ReLU, True),
        (72, 24, 3, 2, nn.ReLU, False),
        (88, 24, 3, 1, nn.ReLU, False),
        (96, 40, 5, 2, nn.Hardswish, True),
        (240, 40, 5, 1, nn.Hardswish, True),
        (240, 40, 5, 1, nn.Hardswish, True),
        (120, 48, 5, 1, nn.Hardswish, True),
        (144, 48, 5, 1, nn.Hardswish, True),
        (288, 96, 5, 2, nn.Hardswish, True),
        (576, 96, 5, 1, nn.Hardswish, True),
        (576, 96, 5, 1, nn.Hardswish, True),
    )

    def __init__(self, classes=1000, blocks=BLOCKS, hidden=1024):
        super().__init__()
        layers, inputs = [conv_unit(3, 16, 3, 2, activation=nn.Hardswish)], 16
        for settings in blocks:
            layers.append(Bottleneck(inputs, *settings))
            inputs = settings[1]
        self.features = nn.Sequential(*layers, conv_unit(inputs, 6 * inputs, activation=nn.Hardswish))
        self.classifier = nn.Sequential(
            nn.Linear(6 * inputs, hidden),
            nn.Hardswish(True),
            nn.Dropout(0.2, True),
            nn.Linear(hidden, classes),
        )

    def forward(self, x):
        return self.classifier(self.features(x).mean((2, 3)))


class UNet(nn.Module):
    """Two levels: one goes up by a transposed convolution, and the other bilinearly."""

    def __init__(self, classes=2, width=8):
        super().__init__()

        def double(inputs, outputs):
            return nn.Sequential(*(conv_unit(n, outputs, 3, activation=nn.ReLU) for n in (inputs, outputs)))

        self.down1, self.down2 = double(3, width), double(width, 2 * width)
        self.pool = nn.MaxPool2d(2)
        self.middle = double(2 * width, 4 * width)
        self.grow = nn.ConvTranspose2d(4 * width, 2 * width, 2, 2)
        self.up2, self.up1 = double(4 * width, 2 * width), double(3 * width, width)
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, x):
        fine = self.down1(x)
        coarse = self.down2(self.pool(fine))
        y = self.up2(torch.cat([coarse, self.grow(self.middle(self.pool(coarse)))], 1))
        y = F.interpolate(y, scale_factor=2, mode="bilinear", align_corners=True)
        return self.head(self.up1(torch.cat([fine, y], 1)))


def cnn_1d(classes=6):
    return nn.Sequential(
        *(nn.Conv1d(3, 16, 7, 2, 3), nn.BatchNorm1d(16), nn.ReLU(), nn.MaxPool1d(2)),
        *(nn.Conv1d(16, 16, 3, padding="same", dilation=2, groups=16), nn.Conv1d(16, 24, 1), nn.SiLU()),
        *(nn.AvgPool1d(3, 2, 1), nn.Conv1d(24, 32, 3, groups=2), nn.BatchNorm1d(32), nn.LeakyReLU(0.1)),
        *(nn.AdaptiveAvgPool1d(2), nn.Flatten(), nn.Linear(64, classes), nn.LogSoftmax(1)),
    )


def encoder_block(width=32, heads=4):
    return nn.TransformerEncoderLayer(width, heads, 4 * width, activation="gelu", batch_first=True)


MODELS = {
    "mobilenet_v2": (MobileNetV2, (1, 3, 224, 224)),
    "mobilenet_v3": (MobileNetV3, (1, 3, 224, 224)),
    "resnet18": (ResNet18, (1, 3, 224, 224)),
    "unet": (UNet, (1, 3, 128, 128)),
    "cnn_1d": (cnn_1d, (1, 3, 1024)),
    "encoder_block": (encoder_block, (1, 64, 32)),
}
"""How to make each, and its usual input shape."""
