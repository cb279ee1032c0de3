from sz3_split.cli import main

main()
