"""Tables, figures and the report page, built from measured results and a protocol's report spec."""
