from framescore.commands.main import program

program()
