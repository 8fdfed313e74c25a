package testbed

// Alive reports whether the process is running and has not ended by itself.
func (p *Process) Alive() bool { return p.Running() && len(p.exited) == 0 }
