"""The solve with a Hessenberg matrix, a shift in each lane."""
