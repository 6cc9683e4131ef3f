"""The same as the flexnet-eval command. See --help."""

from flexnet.cli import evaluate

if __name__ == "__main__":
    evaluate()
