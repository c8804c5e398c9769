"""`python train.py X` is `framescore X`."""

from framescore.commands.main import program

if __name__ == "__main__":
    program()
