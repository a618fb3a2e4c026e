from textlinks_nb.cli import main

raise SystemExit(main())
