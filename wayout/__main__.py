from wayout.platform.cli import main

main()
