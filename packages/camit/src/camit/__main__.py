"""``python -m camit``, which is also how ``accelerate launch -m camit`` starts it."""

from .cli import main

if __name__ == "__main__":
    main()
