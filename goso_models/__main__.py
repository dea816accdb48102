from goso_models.cli import main

main()
