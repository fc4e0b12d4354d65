"""Runs an exported program in Concrete. It needs concrete-python, and not irc.

The inputs' file holds one array for each input, in order, with a leading axis that counts samples. The
outputs are saved in the same way.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from concrete import fhe


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("inputs", type=Path)
    parser.add_argument("outputs", type=Path)
    parser.add_argument("--simulate", action="store_true", help="skip the cryptography")
    parser.add_argument("--error", type=float, default=1e-5, help="the chance that a run is wrong")
    options = parser.parse_args()

    settings = fhe.Configuration(global_p_error=options.error)
    server = fhe.Server.create(options.program.read_text(), settings, is_simulated=options.simulate)
    if b'"moduli"' in server.client_specs.serialize():
        parser.exit(
            1, "Concrete would split values into residues, which can give wrong results; use fewer bits\n"
        )
    client = fhe.Client(server.client_specs, is_simulated=options.simulate)
    if options.simulate:
        encrypt, decrypt, keys = client.simulate_encrypt, client.simulate_decrypt, None
    else:
        started = time.perf_counter()
        client.keygen()
        encrypt, decrypt, keys = client.encrypt, client.decrypt, client.evaluation_keys
        megabytes = (server.size_of_bootstrap_keys + server.size_of_keyswitch_keys) / 1e6
        print(f"keys: {megabytes:.0f} MB, made in {time.perf_counter() - started:.1f} s")

    results, started = [], time.perf_counter()
    for sample in zip(*np.load(options.inputs).values(), strict=True):
        arguments = encrypt(*(x.astype(np.int64) if x.ndim else int(x) for x in sample), function_name="main")
        result = decrypt(
            server.run(arguments, evaluation_keys=keys, function_name="main"), function_name="main"
        )
        results.append(result if isinstance(result, tuple) else (result,))
    print(f"{len(results)} runs of {(time.perf_counter() - started) / len(results):.2f} s")
    np.savez(options.outputs, *map(np.array, zip(*results, strict=True)))


if __name__ == "__main__":
    main()
