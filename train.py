"""`python train.py X` is `framescore X`."""

from framescore.commands.main import main

if __name__ == "__main__":
    main()
