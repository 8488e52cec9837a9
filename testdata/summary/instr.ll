; ModuleID = 'work.c'
source_filename = "work.c"
target datalayout = "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"
target triple = "x86_64-unknown-linux-gnu"

@weights = dso_local local_unnamed_addr constant [2 x double] [double 2.500000e-01, double 5.000000e-01], align 16, !dbg !0
@.str = private unnamed_addr constant [15 x i8] c"ProfileSummary\00", align 1, !dbg !5
@greeting = dso_local local_unnamed_addr global ptr @.str, align 8, !dbg !11

; Function Attrs: nofree norecurse nosync nounwind memory(none) uwtable
define dso_local i32 @work(i32 noundef %0) local_unnamed_addr #0 !dbg !61 !annotation !70 {
    #dbg_value(i32 %0, !66, !DIExpression(), !71)
    #dbg_value(i32 0, !67, !DIExpression(), !71)
    #dbg_value(i32 0, !68, !DIExpression(), !72)
  %2 = icmp sgt i32 %0, 0, !dbg !73
  br i1 %2, label %5, label %3, !dbg !75

3:                                                ; preds = %5, %1
  %4 = phi i32 [ 0, %1 ], [ %20, %5 ], !dbg !71
  ret i32 %4, !dbg !76

5:                                                ; preds = %1, %5
  %6 = phi i32 [ %11, %5 ], [ 0, %1 ]
  %7 = phi i32 [ %20, %5 ], [ 0, %1 ]
    #dbg_value(i32 %6, !68, !DIExpression(), !72)
    #dbg_value(i32 %7, !67, !DIExpression(), !71)
    #dbg_value(i32 %6, !77, !DIExpression(), !80)
  %8 = urem i32 %6, 3, !dbg !82
  %9 = udiv i32 %6, 3, !dbg !83
  %10 = icmp eq i32 %8, 0, !dbg !84
  %11 = add nuw nsw i32 %6, 1, !dbg !85
  %12 = select i1 %10, i32 %9, i32 %11, !dbg !86
  %13 = sitofp i32 %12 to double, !dbg !87
  %14 = and i32 %6, 1, !dbg !88
  %15 = zext nneg i32 %14 to i64, !dbg !89
  %16 = getelementptr inbounds nuw double, ptr @weights, i64 %15, !dbg !89
  %17 = load double, ptr %16, align 8, !dbg !89, !tbaa !90
  %18 = sitofp i32 %7 to double, !dbg !92
  %19 = tail call double @llvm.fmuladd.f64(double %13, double %17, double %18), !dbg !93
  %20 = fptosi double %19 to i32, !dbg !94
    #dbg_value(i32 %20, !67, !DIExpression(), !71)
    #dbg_value(i32 %11, !68, !DIExpression(), !72)
  %21 = icmp eq i32 %11, %0, !dbg !95
  br i1 %21, label %3, label %5, !dbg !96, !llvm.loop !97
}

; Function Attrs: mustprogress nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none)
declare double @llvm.fmuladd.f64(double, double, double) #1

attributes #0 = { nofree norecurse nosync nounwind memory(none) uwtable "min-legal-vector-width"="0" "no-trapping-math"="true" "stack-protector-buffer-size"="8" "target-cpu"="x86-64" "target-features"="+cmov,+cx8,+fxsr,+mmx,+sse,+sse2,+x87" "tune-cpu"="generic" }
attributes #1 = { mustprogress nocallback nocreateundeforpoison nofree nosync nounwind speculatable willreturn memory(none) }

!llvm.dbg.cu = !{!2}
!llvm.module.flags = !{!20, !21, !22, !23, !24, !25, !26, !27}
!llvm.ident = !{!56}
!llvm.errno.tbaa = !{!57}

!0 = !DIGlobalVariableExpression(var: !1, expr: !DIExpression())
!1 = distinct !DIGlobalVariable(name: "weights", scope: !2, file: !3, line: 1, type: !15, isLocal: false, isDefinition: true)
!2 = distinct !DICompileUnit(language: DW_LANG_C11, file: !3, producer: "Debian clang version 22.1.8 (1~deb12u1)", isOptimized: true, runtimeVersion: 0, emissionKind: FullDebug, globals: !4, splitDebugInlining: false, nameTableKind: None)
!3 = !DIFile(filename: "work.c", directory: ".", checksumkind: CSK_MD5, checksum: "8720eb38929ad46f31fe1c15e2c95585")
!4 = !{!0, !5, !11}
!5 = !DIGlobalVariableExpression(var: !6, expr: !DIExpression())
!6 = distinct !DIGlobalVariable(scope: null, file: !3, line: 2, type: !7, isLocal: true, isDefinition: true)
!7 = !DICompositeType(tag: DW_TAG_array_type, baseType: !8, size: 120, elements: !9)
!8 = !DIBasicType(name: "char", size: 8, encoding: DW_ATE_signed_char)
!9 = !{!10}
!10 = !DISubrange(count: 15)
!11 = !DIGlobalVariableExpression(var: !12, expr: !DIExpression())
!12 = distinct !DIGlobalVariable(name: "greeting", scope: !2, file: !3, line: 2, type: !13, isLocal: false, isDefinition: true)
!13 = !DIDerivedType(tag: DW_TAG_pointer_type, baseType: !14, size: 64)
!14 = !DIDerivedType(tag: DW_TAG_const_type, baseType: !8)
!15 = !DICompositeType(tag: DW_TAG_array_type, baseType: !16, size: 128, elements: !18)
!16 = !DIDerivedType(tag: DW_TAG_const_type, baseType: !17)
!17 = !DIBasicType(name: "double", size: 64, encoding: DW_ATE_float)
!18 = !{!19}
!19 = !DISubrange(count: 2)
!20 = !{i32 7, !"Dwarf Version", i32 5}
!21 = !{i32 2, !"Debug Info Version", i32 3}
!22 = !{i32 1, !"wchar_size", i32 4}
!23 = !{i32 8, !"PIC Level", i32 2}
!24 = !{i32 7, !"PIE Level", i32 2}
!25 = !{i32 7, !"uwtable", i32 2}
!26 = !{i32 7, !"debug-info-assignment-tracking", i1 true}
!27 = !{i32 1, !"ProfileSummary", !28}
!28 = !{!29, !30, !31, !32, !33, !34, !35, !36, !37, !38}
!29 = !{!"ProfileFormat", !"InstrProf"}
!30 = !{!"TotalCount", i64 10000}
!31 = !{!"MaxCount", i64 9000}
!32 = !{!"MaxInternalCount", i64 9000}
!33 = !{!"MaxFunctionCount", i64 85}
!34 = !{!"NumCounts", i64 6}
!35 = !{!"NumFunctions", i64 2}
!36 = !{!"IsPartialProfile", i64 0}
!37 = !{!"PartialProfileRatio", double 0.000000e+00}
!38 = !{!"DetailedSummary", !39}
!39 = !{!40, !41, !42, !43, !44, !45, !46, !47, !48, !49, !50, !51, !52, !53, !54, !55}
!40 = !{i32 10000, i64 9000, i32 1}
!41 = !{i32 100000, i64 9000, i32 1}
!42 = !{i32 200000, i64 9000, i32 1}
!43 = !{i32 300000, i64 9000, i32 1}
!44 = !{i32 400000, i64 9000, i32 1}
!45 = !{i32 500000, i64 9000, i32 1}
!46 = !{i32 600000, i64 9000, i32 1}
!47 = !{i32 700000, i64 9000, i32 1}
!48 = !{i32 800000, i64 9000, i32 1}
!49 = !{i32 900000, i64 9000, i32 1}
!50 = !{i32 950000, i64 900, i32 2}
!51 = !{i32 990000, i64 900, i32 2}
!52 = !{i32 999000, i64 10, i32 4}
!53 = !{i32 999900, i64 5, i32 5}
!54 = !{i32 999990, i64 5, i32 5}
!55 = !{i32 999999, i64 5, i32 5}
!56 = !{!"Debian clang version 22.1.8 (1~deb12u1)"}
!57 = !{!58, !58, i64 0}
!58 = !{!"int", !59, i64 0}
!59 = !{!"omnipotent char", !60, i64 0}
!60 = !{!"Simple C/C++ TBAA"}
!61 = distinct !DISubprogram(name: "work", scope: !3, file: !3, line: 6, type: !62, scopeLine: 6, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagDefinition | DISPFlagOptimized, unit: !2, retainedNodes: !65, keyInstructions: true)
!62 = !DISubroutineType(types: !63)
!63 = !{!64, !64}
!64 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!65 = !{!66, !67, !68}
!66 = !DILocalVariable(name: "n", arg: 1, scope: !61, file: !3, line: 6, type: !64)
!67 = !DILocalVariable(name: "sum", scope: !61, file: !3, line: 7, type: !64)
!68 = !DILocalVariable(name: "i", scope: !69, file: !3, line: 8, type: !64)
!69 = distinct !DILexicalBlock(scope: !61, file: !3, line: 8, column: 3)
!70 = !{!"instr_prof_hash_mismatch"}
!71 = !DILocation(line: 0, scope: !61)
!72 = !DILocation(line: 0, scope: !69)
!73 = !DILocation(line: 8, column: 21, scope: !74, atomGroup: 10, atomRank: 1)
!74 = distinct !DILexicalBlock(scope: !69, file: !3, line: 8, column: 3)
!75 = !DILocation(line: 8, column: 3, scope: !69, atomGroup: 11, atomRank: 1)
!76 = !DILocation(line: 10, column: 3, scope: !61, atomGroup: 9, atomRank: 1)
!77 = !DILocalVariable(name: "n", arg: 1, scope: !78, file: !3, line: 4, type: !64)
!78 = distinct !DISubprogram(name: "step", scope: !3, file: !3, line: 4, type: !62, scopeLine: 4, flags: DIFlagPrototyped | DIFlagAllCallsDescribed, spFlags: DISPFlagLocalToUnit | DISPFlagDefinition | DISPFlagOptimized, unit: !2, retainedNodes: !79, keyInstructions: true)
!79 = !{!77}
!80 = !DILocation(line: 0, scope: !78, inlinedAt: !81)
!81 = distinct !DILocation(line: 9, column: 12, scope: !74)
!82 = !DILocation(line: 4, column: 35, scope: !78, inlinedAt: !81)
!83 = !DILocation(line: 4, column: 51, scope: !78, inlinedAt: !81)
!84 = !DILocation(line: 4, column: 35, scope: !78, inlinedAt: !81, atomGroup: 2, atomRank: 2)
!85 = !DILocation(line: 0, scope: !74)
!86 = !DILocation(line: 4, column: 33, scope: !78, inlinedAt: !81)
!87 = !DILocation(line: 9, column: 12, scope: !74)
!88 = !DILocation(line: 9, column: 32, scope: !74)
!89 = !DILocation(line: 9, column: 22, scope: !74)
!90 = !{!91, !91, i64 0}
!91 = !{!"double", !59, i64 0}
!92 = !DILocation(line: 9, column: 9, scope: !74)
!93 = !DILocation(line: 9, column: 9, scope: !74, atomGroup: 5, atomRank: 3)
!94 = !DILocation(line: 9, column: 9, scope: !74, atomGroup: 5, atomRank: 2)
!95 = !DILocation(line: 8, column: 21, scope: !74, atomGroup: 3, atomRank: 1)
!96 = !DILocation(line: 8, column: 3, scope: !69, atomGroup: 4, atomRank: 1)
!97 = distinct !{!97, !98, !99, !100}
!98 = !DILocation(line: 8, column: 3, scope: !69)
!99 = !DILocation(line: 9, column: 35, scope: !69)
!100 = !{!"llvm.loop.mustprogress"}
