from wasmc.cli import main

main(prog_name="wasmc")
