from novelpair.cli.main import main

main()
