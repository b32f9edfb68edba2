# Every stored transition is as likely as any other.
name: uniform
