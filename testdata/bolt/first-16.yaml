---
header:
  profile-version: 1
  binary-name:     first
  binary-build-id: 9e9e3f0a682052e9d2965dcdc536b55eb30736f1
  profile-flags:   [ lbr ]
  profile-origin:  branch profile reader
  profile-events:  ''
functions:
  - name:            _start
    fid:             1
    hash:            0xC715182CDB9A461D
    exec:            1
    nblocks:         1
    blocks:
      - bid:             0
        insns:           12
        exec:            1
        calls:           [ { off: 0x1B, fid: 0, cnt: 1 } ]
  - name:            'deregister_tm_clones/1(*2)'
    fid:             2
    hash:            0xAF1C8598471B99EC
    exec:            1
    nblocks:         6
    blocks:
      - bid:             0
        insns:           4
        exec:            1
        succ:            [ { bid: 3, cnt: 0 }, { bid: 1, cnt: 0 } ]
  - name:            'register_tm_clones/1(*2)'
    fid:             3
    hash:            0xF57F6C9B8E0B4D40
    exec:            1
    nblocks:         6
    blocks:
      - bid:             0
        insns:           9
        exec:            1
        succ:            [ { bid: 3, cnt: 0 }, { bid: 1, cnt: 0 } ]
  - name:            '__do_global_dtors_aux/1(*2)'
    fid:             4
    hash:            0x88673759A7E0F4DE
    exec:            1
    nblocks:         7
    blocks:
      - bid:             0
        insns:           3
        exec:            1
        succ:            [ { bid: 1, cnt: 0 }, { bid: 2, cnt: 1 } ]
      - bid:             2
        insns:           4
        succ:            [ { bid: 4, cnt: 0 }, { bid: 3, cnt: 1 } ]
      - bid:             3
        insns:           2
        calls:           [ { off: 0x7, fid: 25, cnt: 1 } ]
        succ:            [ { bid: 4, cnt: 1 } ]
      - bid:             4
        insns:           4
        calls:           [ { off: 0x0, fid: 2, cnt: 1 } ]
  - name:            'frame_dummy/1(*2)'
    fid:             5
    hash:            0x32E4B33873B279D2
    exec:            1
    nblocks:         2
    blocks:
      - bid:             0
        insns:           2
        exec:            1
        calls:           [ { off: 0x4, fid: 3, cnt: 1 } ]
  - name:            collatz
    fid:             6
    hash:            0x8E10C511361EA1D0
    exec:            385
    nblocks:         4
    blocks:
      - bid:             0
        insns:           3
        exec:            385
        succ:            [ { bid: 3, cnt: 1 }, { bid: 1, cnt: 384 } ]
      - bid:             1
        insns:           1
        succ:            [ { bid: 2, cnt: 384 } ]
      - bid:             2
        insns:           10
        succ:            [ { bid: 2, cnt: 19461 }, { bid: 3, cnt: 384 } ]
  - name:            digits
    fid:             7
    hash:            0x68E9F37C027A21D
    exec:            616
    nblocks:         7
    blocks:
      - bid:             0
        insns:           3
        exec:            616
        succ:            [ { bid: 1, cnt: 0 }, { bid: 2, cnt: 616 } ]
      - bid:             2
        insns:           2
        succ:            [ { bid: 3, cnt: 616 } ]
      - bid:             3
        insns:           9
        succ:            [ { bid: 4, cnt: 2685 }, { bid: 5, cnt: 324 } ]
      - bid:             4
        insns:           4
        succ:            [ { bid: 1, cnt: 616 }, { bid: 3, cnt: 2393 } ]
      - bid:             5
        insns:           2
        succ:            [ { bid: 4, cnt: 324 } ]
  - name:            left
    fid:             8
    hash:            0xC60CA66A819C2D0D
    exec:            384
    nblocks:         1
    blocks:
      - bid:             0
        insns:           4
        exec:            384
  - name:            retired
    fid:             10
    hash:            0x95B7D98F9C4C61A3
    exec:            20
    nblocks:         5
    blocks:
      - bid:             0
        insns:           10
        exec:            20
        succ:            [ { bid: 1, cnt: 7 }, { bid: 2, cnt: 13 } ]
      - bid:             2
        insns:           10
        succ:            [ { bid: 1, cnt: 7 }, { bid: 3, cnt: 6 } ]
      - bid:             3
        insns:           10
        succ:            [ { bid: 1, cnt: 6 }, { bid: 4, cnt: 0 } ]
  - name:            helper.llvm.111
    fid:             11
    hash:            0xD2174A659D03A80E
    exec:            2000
    nblocks:         1
    blocks:
      - bid:             0
        insns:           5
        exec:            2000
  - name:            helper.llvm.222
    fid:             12
    hash:            0x257B8419813D2C9D
    exec:            2000
    nblocks:         3
    blocks:
      - bid:             0
        insns:           3
        exec:            2000
        succ:            [ { bid: 1, cnt: 590 }, { bid: 2, cnt: 1410 } ]
      - bid:             2
        insns:           7
        succ:            [ { bid: 1, cnt: 1410 } ]
  - name:            _ZN2vm4fold17h0123456789abcdefE
    fid:             13
    hash:            0x1DAB90806D2D3F5F
    exec:            2000
    nblocks:         1
    blocks:
      - bid:             0
        insns:           22
        exec:            2000
  - name:            checksum
    fid:             14
    hash:            0x2A7921E68F595E48
    exec:            2000
    nblocks:         8
    blocks:
      - bid:             0
        insns:           7
        exec:            2000
        succ:            [ { bid: 6, cnt: 0 }, { bid: 1, cnt: 2000 } ]
      - bid:             1
        insns:           9
        succ:            [ { bid: 2, cnt: 2000 } ]
      - bid:             2
        insns:           6
        succ:            [ { bid: 4, cnt: 68092 }, { bid: 3, cnt: 34524 } ]
      - bid:             3
        insns:           13
        succ:            [ { bid: 4, cnt: 34524 } ]
      - bid:             4
        insns:           6
        succ:            [ { bid: 5, cnt: 2000 }, { bid: 2, cnt: 100616 } ]
  - name:            digest
    fid:             15
    hash:            0x323ABD219C92DC85
    exec:            2000
    nblocks:         1
    blocks:
      - bid:             0
        insns:           19
        exec:            2000
        calls:           [ { off: 0x8, fid: 14, cnt: 2000 }, { off: 0x10, fid: 11, cnt: 2000 }, { off: 0x1B, fid: 12, cnt: 2000 }, { off: 0x26, fid: 13, cnt: 2000 } ]
  - name:            forward
    fid:             16
    hash:            0xC6C732938777444A
    exec:            308
    nblocks:         3
    blocks:
      - bid:             0
        insns:           2
        exec:            308
        succ:            [ { bid: 2, cnt: 0 }, { bid: 1, cnt: 0 } ]
  - name:            step
    fid:             17
    hash:            0x8C0DA19331131D0A
    exec:            2000
    nblocks:         13
    blocks:
      - bid:             0
        insns:           5
        exec:            2000
        succ:            [ { bid: 12, cnt: 0 }, { bid: 1, cnt: 2000 } ]
      - bid:             1
        insns:           5
        succ:            [ { bid: 11, cnt: 384 }, { bid: 10, cnt: 307 }, { bid: 9, cnt: 308 }, { bid: 8, cnt: 308 }, { bid: 7, cnt: 385 }, { bid: 4, cnt: 308 }, { bid: 2, cnt: 0 } ]
      - bid:             3
        insns:           7
        calls:           [ { off: 0x5, fid: 20, cnt: 1973 } ]
      - bid:             4
        insns:           2
        calls:           [ { off: 0x7, fid: 16, cnt: 308 } ]
        succ:            [ { bid: 5, cnt: 308 } ]
      - bid:             5
        insns:           2
        succ:            [ { bid: 3, cnt: 896 } ]
      - bid:             6
        insns:           5
        calls:           [ { off: 0x8, fid: 20, cnt: 27 }, { off: 0x10, fid: 26, cnt: 27 } ]
      - bid:             7
        insns:           14
        calls:           [ { off: 0x2F, fid: 6, cnt: 385 } ]
        succ:            [ { bid: 3, cnt: 385 } ]
      - bid:             8
        insns:           12
        calls:           [ { off: 0x27, fid: 21, cnt: 204 }, { off: 0x27, fid: 22, cnt: 104 } ]
        succ:            [ { bid: 5, cnt: 308 } ]
      - bid:             9
        insns:           4
        calls:           [ { off: 0x7, fid: 7, cnt: 308 } ]
        succ:            [ { bid: 3, cnt: 308 } ]
      - bid:             10
        insns:           13
        calls:           [ { off: 0x2C, fid: 18, cnt: 307 } ]
        succ:            [ { bid: 5, cnt: 280 } ]
      - bid:             11
        insns:           14
        calls:           [ { off: 0x6, fid: 8, cnt: 384 } ]
        succ:            [ { bid: 3, cnt: 384 } ]
  - name:            '_ZL14checked_dividell/1(*2)'
    fid:             18
    hash:            0xF5C140ADAF8B3D4F
    exec:            307
    nblocks:         5
    blocks:
      - bid:             0
        insns:           2
        exec:            307
        succ:            [ { bid: 4, cnt: 27 }, { bid: 1, cnt: 280 } ]
      - bid:             1
        insns:           4
        succ:            [ { bid: 3, cnt: 280 }, { bid: 2, cnt: 0 } ]
      - bid:             4
        insns:           8
        calls:           [ { off: 0x6, fid: 27, cnt: 27 }, { off: 0x1D, fid: 28, cnt: 27 } ]
  - name:            main
    fid:             19
    hash:            0x43F8CE38590B54B0
    exec:            1
    nblocks:         12
    blocks:
      - bid:             0
        insns:           10
        exec:            1
        succ:            [ { bid: 3, cnt: 1 }, { bid: 1, cnt: 0 } ]
      - bid:             2
        insns:           14
        calls:           [ { off: 0x10, fid: 32, cnt: 1 } ]
      - bid:             3
        insns:           6
        succ:            [ { bid: 4, cnt: 1 } ]
      - bid:             4
        insns:           33
        calls:           [ { off: 0x72, fid: 17, cnt: 2000 } ]
        succ:            [ { bid: 5, cnt: 1973 } ]
      - bid:             5
        insns:           4
        succ:            [ { bid: 6, cnt: 1980 }, { bid: 7, cnt: 20 } ]
      - bid:             6
        insns:           12
        calls:           [ { off: 0x3, fid: 15, cnt: 2000 } ]
        succ:            [ { bid: 2, cnt: 1 }, { bid: 4, cnt: 1999 } ]
      - bid:             7
        insns:           3
        calls:           [ { off: 0x3, fid: 10, cnt: 20 } ]
        succ:            [ { bid: 6, cnt: 20 } ]
      - bid:             8
        insns:           3
        succ:            [ { bid: 9, cnt: 0 }, { bid: 10, cnt: 27 } ]
      - bid:             10
        insns:           5
        calls:           [ { off: 0x0, fid: 30, cnt: 27 }, { off: 0xC, fid: 31, cnt: 27 } ]
        succ:            [ { bid: 5, cnt: 27 } ]
  - name:            _ZN5GuardD2Ev
    fid:             20
    hash:            0xC84A4B7E0A5819A
    exec:            2000
    nblocks:         1
    blocks:
      - bid:             0
        insns:           2
        exec:            2000
  - name:            _ZNK6Square4areaEl
    fid:             21
    hash:            0xB89A4AFA78D5EEE0
    exec:            204
    nblocks:         1
    blocks:
      - bid:             0
        insns:           3
        exec:            204
  - name:            _ZNK4Ring4areaEl
    fid:             22
    hash:            0x3BACEEC611D86A32
    exec:            104
    nblocks:         3
    blocks:
      - bid:             0
        insns:           2
        exec:            104
        succ:            [ { bid: 2, cnt: 68 }, { bid: 1, cnt: 36 } ]
  - name:            '_init/1(*3)'
    fid:             23
    hash:            0xE91A230EC7A6C56D
    exec:            1
    nblocks:         3
    blocks:
      - bid:             0
        insns:           4
        exec:            1
        succ:            [ { bid: 2, cnt: 1 }, { bid: 1, cnt: 0 } ]
  - name:            '_fini/1(*3)'
    fid:             24
    hash:            0x4E634DDE066F2EF8
    exec:            1
    nblocks:         1
    blocks:
      - bid:             0
        insns:           3
        exec:            1
...
