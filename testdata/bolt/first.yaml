---
header:
  profile-version: 1
  binary-name:     first
  binary-build-id: 9e9e3f0a682052e9d2965dcdc536b55eb30736f1
  profile-flags:   [ lbr ]
  profile-origin:  branch profile reader
  profile-events:  ''
  dfs-order:       false
  hash-func:       xxh3
functions:
  - name:            _start
    fid:             1
    hash:            0x59C9B49D6CEDF039
    exec:            1
    extern:          1
    nblocks:         1
    blocks:
      - bid:             0
        insns:           12
        hash:            0x1668FF400000
        exec:            1
        calls:           [ { off: 0x1B, fid: 0, cnt: 1 } ]
  - name:            'deregister_tm_clones/1'
    fid:             2
    hash:            0xA38C9A5C6DE7DC09
    exec:            1
    nblocks:         6
    blocks:
      - bid:             0
        insns:           4
        hash:            0xB50083545B920000
        exec:            1
        succ:            [ { bid: 4, cnt: 0 }, { bid: 1, cnt: 0 } ]
  - name:            'register_tm_clones/1'
    fid:             3
    hash:            0xE36FC930E507810A
    exec:            1
    nblocks:         6
    blocks:
      - bid:             0
        insns:           9
        hash:            0xB500BC2EBD4B0000
        exec:            1
        succ:            [ { bid: 4, cnt: 0 }, { bid: 1, cnt: 0 } ]
  - name:            '__do_global_dtors_aux/1'
    fid:             4
    hash:            0x76AE349C9F8265AC
    exec:            1
    extern:          1
    nblocks:         7
    blocks:
      - bid:             0
        insns:           3
        hash:            0x9100EC48B7B80000
        exec:            1
        succ:            [ { bid: 5, cnt: 0 }, { bid: 1, cnt: 1 } ]
      - bid:             1
        insns:           4
        hash:            0xBE827FA53A19000D
        succ:            [ { bid: 3, cnt: 0 }, { bid: 2, cnt: 1 } ]
      - bid:             2
        insns:           2
        hash:            0xFA5C67BCF2CA001B
        calls:           [ { off: 0x7, fid: 25, cnt: 1 } ]
        succ:            [ { bid: 3, cnt: 1 } ]
      - bid:             3
        insns:           4
        hash:            0x2058AC34690027
        calls:           [ { off: 0x0, fid: 2, cnt: 1 } ]
  - name:            'frame_dummy/1'
    fid:             5
    hash:            0x1E6F033946760F9E
    exec:            1
    extern:          1
    nblocks:         2
    blocks:
      - bid:             0
        insns:           2
        hash:            0x10789E320000
        exec:            1
        calls:           [ { off: 0x4, fid: 3, cnt: 1 } ]
  - name:            collatz
    fid:             6
    hash:            0xF7846BF10EDF9788
    exec:            385
    nblocks:         4
    blocks:
      - bid:             0
        insns:           3
        hash:            0xC10010A1536D0000
        exec:            385
        succ:            [ { bid: 3, cnt: 1 }, { bid: 1, cnt: 384 } ]
      - bid:             1
        insns:           1
        hash:            0xC672BE8694C20008
        succ:            [ { bid: 2, cnt: 384 } ]
      - bid:             2
        insns:           10
        hash:            0xC4B10C7829F90010
        succ:            [ { bid: 2, cnt: 19461 }, { bid: 3, cnt: 384 } ]
      - bid:             3
        insns:           1
        hash:            0xC516F5F3AF0033
  - name:            digits
    fid:             7
    hash:            0x9529FA57771A53AE
    exec:            616
    extern:          308
    nblocks:         7
    blocks:
      - bid:             0
        insns:           3
        hash:            0xE300D16A21730000
        exec:            616
        succ:            [ { bid: 6, cnt: 0 }, { bid: 1, cnt: 616 } ]
      - bid:             1
        insns:           2
        hash:            0x1D57529464580007
        succ:            [ { bid: 4, cnt: 616 } ]
      - bid:             3
        insns:           4
        hash:            0x6AA66329A1490020
        succ:            [ { bid: 6, cnt: 616 }, { bid: 4, cnt: 2393 } ]
      - bid:             4
        insns:           9
        hash:            0xDB3C15ACE89B002C
        succ:            [ { bid: 3, cnt: 2685 }, { bid: 5, cnt: 324 } ]
      - bid:             5
        insns:           2
        hash:            0x931DC4BD07B3004A
        succ:            [ { bid: 3, cnt: 324 } ]
      - bid:             6
        insns:           2
        hash:            0x9D4F2427A10053
  - name:            left
    fid:             8
    hash:            0x8CE2DC1B720C8000
    exec:            384
    nblocks:         1
    blocks:
      - bid:             0
        insns:           4
        hash:            0x16DC4EAB0000
        exec:            384
  - name:            retired
    fid:             10
    hash:            0xC7B21A14334E3C5C
    exec:            20
    nblocks:         5
    blocks:
      - bid:             0
        insns:           10
        hash:            0xE8008D009D3A0000
        exec:            20
        succ:            [ { bid: 4, cnt: 7 }, { bid: 1, cnt: 13 } ]
      - bid:             1
        insns:           10
        hash:            0xE8337360E6E30026
        succ:            [ { bid: 4, cnt: 7 }, { bid: 2, cnt: 6 } ]
      - bid:             2
        insns:           10
        hash:            0x71064205E6E30052
        succ:            [ { bid: 4, cnt: 6 }, { bid: 3, cnt: 0 } ]
      - bid:             4
        insns:           2
        hash:            0xECAF19A06200A4
  - name:            helper.llvm.111
    fid:             11
    hash:            0x854DEF962B00AB79
    exec:            2000
    nblocks:         1
    blocks:
      - bid:             0
        insns:           5
        hash:            0x8B1CFF0E0000
        exec:            2000
  - name:            helper.llvm.222
    fid:             12
    hash:            0xDDC8E658FDC29379
    exec:            2000
    nblocks:         3
    blocks:
      - bid:             0
        insns:           3
        hash:            0xA800403479350000
        exec:            2000
        succ:            [ { bid: 2, cnt: 590 }, { bid: 1, cnt: 1410 } ]
      - bid:             1
        insns:           7
        hash:            0x8B8AE6BDBE5D000C
        succ:            [ { bid: 2, cnt: 1410 } ]
      - bid:             2
        insns:           1
        hash:            0x1416F5F3AF0029
  - name:            _ZN2vm4fold17h0123456789abcdefE
    fid:             13
    hash:            0xD6D2868DCEEE6954
    exec:            2000
    nblocks:         1
    blocks:
      - bid:             0
        insns:           22
        hash:            0x459B8F510000
        exec:            2000
  - name:            checksum
    fid:             14
    hash:            0x7D1D50912CC8260D
    exec:            2000
    nblocks:         8
    blocks:
      - bid:             0
        insns:           7
        hash:            0x2800AAC01CD30000
        exec:            2000
        succ:            [ { bid: 6, cnt: 0 }, { bid: 1, cnt: 2000 } ]
      - bid:             1
        insns:           9
        hash:            0xBB807EF1C0DF001C
        succ:            [ { bid: 4, cnt: 2000 } ]
      - bid:             3
        insns:           6
        hash:            0x670A67809DCA0050
        succ:            [ { bid: 7, cnt: 2000 }, { bid: 4, cnt: 100616 } ]
      - bid:             4
        insns:           6
        hash:            0x71D6D2BFCD9B0065
        succ:            [ { bid: 3, cnt: 68092 }, { bid: 5, cnt: 34524 } ]
      - bid:             5
        insns:           13
        hash:            0xC0BBAA75750C007B
        succ:            [ { bid: 3, cnt: 34524 } ]
      - bid:             7
        insns:           3
        hash:            0xC03E044AA600B6
  - name:            digest
    fid:             15
    hash:            0x94681E302884CE86
    exec:            2000
    nblocks:         1
    blocks:
      - bid:             0
        insns:           19
        hash:            0x46B434C60000
        exec:            2000
        calls:           [ { off: 0x8, fid: 14, cnt: 2000 }, { off: 0x10, fid: 11, cnt: 2000 }, { off: 0x1B, fid: 12, cnt: 2000 }, { off: 0x26, fid: 13, cnt: 2000 } ]
  - name:            forward
    fid:             16
    hash:            0xD9106E0D38923C4B
    exec:            308
    nblocks:         3
    blocks:
      - bid:             0
        insns:           2
        hash:            0x35002CBB17410000
        exec:            308
        succ:            [ { bid: 2, cnt: 0 }, { bid: 1, cnt: 0 } ]
  - name:            step
    fid:             17
    hash:            0x9983D50D7B2D6BEB
    exec:            2000
    nblocks:         13
    blocks:
      - bid:             0
        insns:           5
        hash:            0xE800C0C096550000
        exec:            2000
        succ:            [ { bid: 6, cnt: 0 }, { bid: 1, cnt: 2000 } ]
      - bid:             1
        insns:           5
        hash:            0x39D2C3A2DDA8000D
        succ:            [ { bid: 2, cnt: 384 }, { bid: 3, cnt: 307 }, { bid: 4, cnt: 308 }, { bid: 5, cnt: 308 }, { bid: 7, cnt: 385 }, { bid: 8, cnt: 308 }, { bid: 10, cnt: 0 } ]
      - bid:             2
        insns:           14
        hash:            0x4B26F338D741001F
        calls:           [ { off: 0x6, fid: 8, cnt: 384 } ]
        succ:            [ { bid: 11, cnt: 384 } ]
      - bid:             3
        insns:           13
        hash:            0x8C26F6BDD7410056
        calls:           [ { off: 0x2C, fid: 18, cnt: 307 } ]
        succ:            [ { bid: 9, cnt: 280 } ]
      - bid:             4
        insns:           4
        hash:            0x4B2674D3186D008C
        calls:           [ { off: 0x7, fid: 7, cnt: 308 } ]
        succ:            [ { bid: 11, cnt: 308 } ]
      - bid:             5
        insns:           12
        hash:            0x8C26831E001200A0
        calls:           [ { off: 0x27, fid: 22, cnt: 104 }, { off: 0x27, fid: 21, cnt: 204 } ]
        succ:            [ { bid: 9, cnt: 308 } ]
      - bid:             7
        insns:           14
        hash:            0x4B26AB318C6900D3
        calls:           [ { off: 0x2F, fid: 6, cnt: 385 } ]
        succ:            [ { bid: 11, cnt: 385 } ]
      - bid:             8
        insns:           2
        hash:            0x8C26539AFE42010C
        calls:           [ { off: 0x7, fid: 16, cnt: 308 } ]
        succ:            [ { bid: 9, cnt: 308 } ]
      - bid:             9
        insns:           2
        hash:            0x4B96B6BD7CDE0118
        succ:            [ { bid: 11, cnt: 896 } ]
      - bid:             11
        insns:           7
        hash:            0x136CDA2F2C012B
        calls:           [ { off: 0x5, fid: 20, cnt: 1973 } ]
      - bid:             12
        insns:           5
        hash:            0xE938B1FA0140
        calls:           [ { off: 0x8, fid: 20, cnt: 27 }, { off: 0x10, fid: 26, cnt: 27 } ]
  - name:            '_ZL14checked_dividell/1'
    fid:             18
    hash:            0x107BC1CE521E9853
    exec:            307
    nblocks:         5
    blocks:
      - bid:             0
        insns:           2
        hash:            0xC800C49717410000
        exec:            307
        succ:            [ { bid: 4, cnt: 27 }, { bid: 1, cnt: 280 } ]
      - bid:             1
        insns:           4
        hash:            0x45734B6489880005
        succ:            [ { bid: 3, cnt: 280 }, { bid: 2, cnt: 0 } ]
      - bid:             3
        insns:           4
        hash:            0x69F5DE8AF7001A
      - bid:             4
        insns:           8
        hash:            0x732724133D0021
        calls:           [ { off: 0x6, fid: 27, cnt: 27 }, { off: 0x1D, fid: 28, cnt: 27 } ]
  - name:            main
    fid:             19
    hash:            0x7B47BE2FD8C038EF
    exec:            1
    extern:          1
    nblocks:         12
    blocks:
      - bid:             0
        insns:           10
        hash:            0x440086CA97050000
        exec:            1
        succ:            [ { bid: 2, cnt: 1 }, { bid: 1, cnt: 0 } ]
      - bid:             2
        insns:           6
        hash:            0xA2F31CE26F003F
        succ:            [ { bid: 5, cnt: 1 } ]
      - bid:             4
        insns:           12
        hash:            0xE95F233CD3B50060
        calls:           [ { off: 0x3, fid: 15, cnt: 2000 } ]
        succ:            [ { bid: 10, cnt: 1 }, { bid: 5, cnt: 1999 } ]
      - bid:             5
        insns:           33
        hash:            0xF4AB618A9C48008B
        calls:           [ { off: 0x72, fid: 17, cnt: 2000 } ]
        succ:            [ { bid: 6, cnt: 1973 } ]
      - bid:             6
        insns:           4
        hash:            0x3160BD356947010D
        succ:            [ { bid: 4, cnt: 1980 }, { bid: 7, cnt: 20 } ]
      - bid:             7
        insns:           3
        hash:            0x73F46384F2CA011E
        calls:           [ { off: 0x3, fid: 10, cnt: 20 } ]
        succ:            [ { bid: 4, cnt: 20 } ]
      - bid:             8
        insns:           3
        hash:            0xF40021224195012B
        succ:            [ { bid: 11, cnt: 0 }, { bid: 9, cnt: 27 } ]
      - bid:             9
        insns:           5
        hash:            0xF48C1ACD83460133
        calls:           [ { off: 0x0, fid: 30, cnt: 27 }, { off: 0xC, fid: 31, cnt: 27 } ]
        succ:            [ { bid: 6, cnt: 27 } ]
      - bid:             10
        insns:           14
        hash:            0x648696801E0146
        calls:           [ { off: 0x10, fid: 32, cnt: 1 } ]
  - name:            _ZN5GuardD2Ev
    fid:             20
    hash:            0x533D2A517109CD
    exec:            2000
    nblocks:         1
    blocks:
      - bid:             0
        insns:           2
        hash:            0xB62978100000
        exec:            2000
  - name:            _ZNK6Square4areaEl
    fid:             21
    hash:            0x6602A4F6CF2D4ECE
    exec:            204
    nblocks:         1
    blocks:
      - bid:             0
        insns:           3
        hash:            0x401ED5670000
        exec:            204
  - name:            _ZNK4Ring4areaEl
    fid:             22
    hash:            0x58C16F8BEA248C69
    exec:            104
    nblocks:         3
    blocks:
      - bid:             0
        insns:           2
        hash:            0x420068FC375F0000
        exec:            104
        succ:            [ { bid: 2, cnt: 68 }, { bid: 1, cnt: 36 } ]
      - bid:             1
        insns:           4
        hash:            0x53C4EE407D0006
      - bid:             2
        insns:           2
        hash:            0x53AF19A0620013
  - name:            '_init/1'
    fid:             23
    hash:            0xA4597C63995DE6B7
    exec:            1
    extern:          1
    nblocks:         3
    blocks:
      - bid:             0
        insns:           4
        hash:            0xFB004E6249530000
        exec:            1
        succ:            [ { bid: 2, cnt: 1 }, { bid: 1, cnt: 0 } ]
      - bid:             2
        insns:           2
        hash:            0x27E309B7820012
  - name:            '_fini/1'
    fid:             24
    hash:            0x102897F13B3D1D18
    exec:            1
    extern:          1
    nblocks:         1
    blocks:
      - bid:             0
        insns:           3
        hash:            0x9E4A4B800000
        exec:            1
...
