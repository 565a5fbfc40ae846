services:
  - scheme: longlog
    type: session
    class: longlog.adk.LonglogSessionService
