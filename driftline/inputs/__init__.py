"""Tables, dicts and labels as typed columns: the only converter, for every interface."""
