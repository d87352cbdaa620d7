from hexrig.cli import main

main()
