from marl_robots.cli.main import main

main()
