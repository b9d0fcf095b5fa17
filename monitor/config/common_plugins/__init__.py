"""The Apprise plugins that are loaded first. Apprise takes one plugin from each module."""
