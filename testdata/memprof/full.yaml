---
HeapProfileRecords:
  - GUID: load
    AllocSites:
      - Callstack:
          - { Function: load, LineOffset: 1, Column: 2, IsInlineFrame: true }
          - { Function: main, LineOffset: 4294967295, Column: 120, IsInlineFrame: false }
        MemInfoBlock:
          AllocCount: 2
          TotalSize: 5000
          TotalLifetime: 900000
          TotalLifetimeAccessDensity: 3
      - Callstack:
          - { Function: load, LineOffset: 7, Column: 2, IsInlineFrame: false }
        MemInfoBlock:
          AllocCount: 1
          TotalSize: 16
          TotalLifetime: 1
          TotalLifetimeAccessDensity: 500000
  - GUID: main
    CallSites:
      - Frames:
          - { Function: main, LineOffset: 3, Column: 2, IsInlineFrame: false }
        CalleeGuids: [ 0x1, load, store, open, close, seek ]
DataAccessProfiles:
  SampledRecords:
    - Symbol: table.llvm.123
      AccessCount: 5
      Locations:
        - FileName: 'odd: name.c'
          Line: 4
    - Hash: 77
      AccessCount: 6
  KnownColdSymbols: [ usage, banner ]
  KnownColdStrHashes: [ 1001, 999 ]
...
