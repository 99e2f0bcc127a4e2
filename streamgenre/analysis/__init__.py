"""From seconds of audio to estimates. Free of I/O, with the sample count as its clock."""
