from framescore.commands.main import main

main()
