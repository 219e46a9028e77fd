"""Second opinions on the MACH filter's peaks. One module for each kind."""
