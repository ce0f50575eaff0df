from taxopath.cli import main

main()
