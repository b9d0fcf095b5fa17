from apprise.plugins.custom_json import NotifyJSON as NotifyJSON
