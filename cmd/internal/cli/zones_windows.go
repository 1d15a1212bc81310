package cli

import _ "time/tzdata" // for --time-zone, since Windows has no zone database
