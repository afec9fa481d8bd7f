from sar_aircraft.cli import main

raise SystemExit(main())
