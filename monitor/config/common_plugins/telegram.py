from apprise.plugins.telegram import NotifyTelegram as NotifyTelegram
