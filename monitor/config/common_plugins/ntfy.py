from apprise.plugins.ntfy import NotifyNtfy as NotifyNtfy
