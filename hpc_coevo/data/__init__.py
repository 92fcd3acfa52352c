"""Binary clustering and users' own arrays, as rows split three ways."""
