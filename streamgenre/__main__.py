import sys

from streamgenre.cli.main import main

sys.exit(main())
