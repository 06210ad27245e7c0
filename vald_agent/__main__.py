from vald_agent.cli.main import main

main()
