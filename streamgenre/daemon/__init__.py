"""The long-running process: it joins sources, analysis and outputs."""
