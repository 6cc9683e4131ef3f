"""The same as the flexnet-train command. See --help."""

from flexnet.cli import train

if __name__ == "__main__":
    train()
