from hpc_coevo.cli import main

main()
