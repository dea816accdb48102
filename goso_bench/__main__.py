from goso_bench.cli import main

main()
