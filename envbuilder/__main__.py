from envbuilder.cli.main import main

main()
