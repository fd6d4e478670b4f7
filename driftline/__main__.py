from driftline.adapters.cli import main

main()
