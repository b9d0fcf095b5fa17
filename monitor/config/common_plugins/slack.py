from apprise.plugins.slack import NotifySlack as NotifySlack
