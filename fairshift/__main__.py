from fairshift.cli.main import main

main()
