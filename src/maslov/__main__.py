"""Where `maslov` and `python -m maslov` start."""


def main() -> None:
    # The import is inside the `try`, so that even an early Ctrl-C leaves no traceback.
    try:
        from maslov.cli.main import main as run_command
    except KeyboardInterrupt:
        raise SystemExit(130) from None  # the shell's status for Ctrl-C
    run_command()


if __name__ == "__main__":
    main()
