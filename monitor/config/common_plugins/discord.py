from apprise.plugins.discord import NotifyDiscord as NotifyDiscord
