"""Wall time of whole commands on the bundled series, beside importing torch. The best of three runs.

python benchmarks/startup.py
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

TABLE = str(Path(__file__).parents[1] / "examples" / "co2.csv")


def seconds(*arguments):
    started = perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        model, report = f"{folder}/co2.model", f"{folder}/co2.html"
        forecast = ["-m", "recurra", "forecast", TABLE, "--horizon", "104"]
        commands = {
            "import torch": ["-c", "import torch"],
            "--help": ["-m", "recurra", "--help"],
            "forecast": [*forecast, "--save", model],
            "forecast --report": [*forecast, "--report", report],
            "predict": ["-m", "recurra", "predict", model, TABLE],
            "evaluate": ["-m", "recurra", "evaluate", model, TABLE],
        }
        for name, arguments in commands.items():
            print(f"{name:18} {min(seconds(*arguments) for _ in range(3)):5.2f} s")
