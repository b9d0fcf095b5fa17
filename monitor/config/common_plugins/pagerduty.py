from apprise.plugins.pagerduty import NotifyPagerDuty as NotifyPagerDuty
