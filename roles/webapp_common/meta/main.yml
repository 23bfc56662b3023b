# What the WebApp roles share. As a dependency it gives them variables; they import its task files by name.
dependencies: []
