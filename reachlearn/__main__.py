from reachlearn.cli import main

main()
