builtin.module attributes {irc.version = 1 : i64} {
  loop.port {role = input, label = "picture", offset = 0, tensor = tensor<1x16x16x1x!quant.uniform<i8:f32, 0.019999999552965164>>}
  loop.port {role = output, label = "classes", offset = 16, tensor = tensor<1x4x!quant.uniform<i8:f32, 0.00390625:-128>>}
  loop.global @padding_0 dense<0> {layer = "layer0"} : tensor<3xi8>
  loop.global @records_0 dense<[11, -24747, 22370, 8, 86, -24747, 22370, 8, -45, -24747, 22370, 8, 62, -24747, 22370, 8, 33, -24747, 22370, 8, -99, -24747, 22370, 8, -21, -24747, 22370, 8, 70, -24747, 22370, 8]> {layer = "layer0"} : tensor<32xi32>
  loop.global @weights_0 dense<"0xDF574D93F8D9CC3A0259CE36FA2A1B3F420229A7B269C5FF00000000000000005978BDBB50FF1A5C4F3DFD84CE3202216B908ABB9C6D786700000000000000008FC59DD1C000DF812338705E26F1C9ABA168C2ACF9FB400B0000000000000000"> {layer = "layer0"} : tensor<96xi8>
  loop.global @padding_1 dense<-20> {layer = "layer1"} : tensor<24xi8>
  loop.global @records_1 dense<[-14794, 14208, 16777, 7, 1889, 14208, 16777, 7, -16059, 14208, 16777, 7, -14796, 14208, 16777, 7, -2855, 14208, 16777, 7, -3443, 14208, 16777, 7, -7457, 14208, 16777, 7, -3913, 14208, 16777, 7]> {layer = "layer1"} : tensor<32xi32>
  loop.global @weights_1 dense<"0x9F282F51ACD5A872156BE9250C119C8C679EB9B8E03442CF0D82342C37A8A646F3293CEBAADED31E908ADA47A88BAEE8192E10CF55BB718F882BE312CF089400F93B3A6D6E3D56D95362BB5E1DDAF0824F0E8AADE6448C25430660C1D11AA83E87BABECCC6C45C7E33B62F88FFD1F7C34A2E15E6498DDD533A25A2D2E02B6C0F26B195236D37011AA7E6845683717281395EB3B1D111227958C114385919976DC9703979D0353D724460F58BC71081E8770933A4BDE79BD4AC1D3818843C07AE8EE5BBC29F950484FF9AEA142CA4132C5B19F1A14A7F020496435801C2B9D845BAB3711EC540BBF5CB311ED9E1518D9D79B8FD0160B2211A5CE206D6EC600F3FAE9A983C7CF22E55F975CE12CCCF1401287E9B3A9472430485F5E04212F2B37A59FD750FD017DA41B3A682A47EBB6D421DC9ECC18E9734CA0A7FCFE42E9BC4D1B8BF986A69BB6AE892458DC95708E8811593C7832B1F2598944EECD4064A0ED7A0D6419A44293CFF6B8634858B10F09E3998DF69D614B078CC7BFC6338A2671471ADC32324C2E5EB56F1333A5AA1F9F1A6A8841012666701FBE138C393098A074F73068337D9E052BA2DF9A7F8F774FFB5FF35BAA6CCB371EC2F633C969462BA8CBE128224E19CEE23462654AB6EB2C0BAB92C365C668BA9E77392D553B7AC49BD4652B1F05B79CD75FFF909C987FF3FBF049D1FF32CF06487266F6F2F6E5693E83C1C0ACA8A41404A25A0ED9E718C62DE9E868C6563FDA681570811C93248EAE000CC8768F15BD5878BF7025B93EC8951BE18954BB331A89F30DB3CEC648EC8"> {layer = "layer1"} : tensor<576xi8>
  loop.global @weights_2 dense<"0x16F7C53E00000000BC9A0EBA00000000A0F7286200000000BA896EA000000000A58B3E82000000001B54086C00000000673790D500000000F8A8DFB50000000092D832C500000000A73FD81C000000006B584F8600000000ED71F7F500000000D7F5977600000000D8112E7E0000000011151C0C00000000AB2624A300000000C29C0F980000000002266D4900000000CA57EE9100000000F7EE8F5E00000000E3D13CF10000000021C59CC0000000000B28F10300000000DFB1C21500000000DAF331AD00000000CAE8F3F200000000C35E447700000000030A428D000000009C177FFB000000004E5AE981000000008676CC41000000001ED0453B00000000570EA89E0000000084C2756A000000001764DE0B00000000DDBB3D980000000009E45B840000000075F791C00000000015EAA99400000000152E35060000000020ABE6D5000000009990B89C000000002F475B2900000000FB9DE3D90000000043982EC500000000D79E93C400000000CE6DF7CE00000000D38037F100000000F0DB30F800000000B9F394C0000000000B42D23D00000000F5073925000000005F1B709500000000180D09E6000000003E6A1DB3000000005CED20D100000000F77A34B90000000065C9D10F00000000151EE2110000000026B81F680000000060230461000000003E8AB8C400000000516A49AB00000000844FC70A00000000B2B3630D0000000033080B1200000000FE18D0F300000000F80449E800000000644D04420000000046FD4EB000000000025D4EDF000000005E17CDF0000000000BAF427D00000000D113296E00000000D2090C0600000000E3C2960B0000000035BB5F0B00000000CF2243B600000000423BC0E6000000006226DB970000000056DB09F7000000001727E0E0000000008744D89C00000000D2838DD200000000898ACD4200000000B78255BD00000000C511A033000000003AE6C3CA00000000133295B7000000007DC6349B00000000E0D94956000000007AEDCF6A000000008E71CDF80000000033F5E98500000000AC969F230000000053440FDC00000000AA521CB200000000CAC85A08000000007CEA7B6E000000003B108FD40000000050B7256700000000160A1A570000000087B0640500000000E47E741D00000000ACB903D1000000000B91F961000000004860D58C00000000CDD7490200000000E9664C2500000000805652B700000000C0E9D32B00000000239F731A00000000F9AE203D00000000789893AA000000006C12B37300000000EC11695D000000005943E29A000000009D9C4E82000000009171E81400000000F8A67D1C000000000FE23E1E000000001DB260190000000021247021000000004458D11400000000FEED485E00000000453499F3000000002AE9533D000000006D39D34200000000"> {layer = "layer2"} : tensor<1024xui8>
  loop.global @records_2 dense<[-4470, 14208, 16777, 7, -3896, 14208, 16777, 7, -18225, 14208, 16777, 7, -5731, 14208, 16777, 7]> {layer = "layer2"} : tensor<16xi32>
  loop.global @exponentials_0 dense<"0xFFFFFF7FAC8E377C6ABD8B786DB2FB74F29B8671E2AD2B6E7722EA6ACF39C167063AB064BD6AB6618F21D35E63B1055C4E754D59CCCCA9564B1C1A54CBCC9D51F94B344F4D09DD4C877E974A3D236348C8753F46EFF72B44532F284225A5334039E64D3E0683763C290CAD3AF31BF138724A42376834A03596790A3481BC803286A20231D8D38F2F5DF9272E99C2CA2CD4DD772B05FD2E2A7CD4EF28AF1ABA274C888D2634D8692522C64E24AB123C23687D312200C92E21EFB933205E16401F2DA6531EF5326E1D08888F1CC670B71B30BDE51A173C1A1AADBE5419761795184B1ADB175A9C2617297477169578CD159E832815996E8814BB14ED133D5256136404C4127E093612E440AC11588A2611E8C7A4101CDB261007A7AC0F860F360F48F9C20ECA49530E59E7E60D12B97D0D1DA6170DC597B40CD876540C362DF70B64A59C0B85CA440B6188EF0A60CB9C0A14804C0A8594FE0975F6B20980946909C15D2209CE41DD08BF309A08261B5908CBF1190881A6DC07EC2AA1075E7167078D6C2F07930FF906E84DC4066B1B91065A6C5F06F4342F06856A00061602D30534F1A605B82D7C05C9AD5205D8672A05A75203050365DD047496B8045ADE94047E347204E6905004D0EB2F04B93D1004597FF1037BA9D30371B5B603709C9A0304587F03E5E16403FB334B035B4832034A191A033AA102039EDAEB0268C0D502694DC002B37CAB027A49970215AF830204A97002E5325E0262484C027BE53A021D062A0267A6190292C20902F756FA010860EB0153DADC0174C2CE014115C10185CFB30134EEA601556E9A01094D8E0184878201101B77010E056C01DF4261011FD256015CB04C0141DB42018A503901050E30019011270119591E0196E2150121AC0D01CEB30501C7F7FD004576F6008E2DEF00F31BE800D43FE1009797DA00BE21D400C4DCCD0039C7C700B6DFC100E024BC006395B600F92FB10064F3AB0068DEA600E4EFA100AF269D00B0819800D5FF930014A08F006B618B00E14287007D4383005C627F00949E7B0048F77700A06B7400CBFA7000FFA36D0077666A007041670037346400143E6100595E5E005D945B007ADF5800113F560089B253004A395100BFD24E00607E4C00A13B4A00FD094800F2E8450003D84300B5D6410094E43F002A013E000B2C3C00C9643A00FBAA38003CFE3600295E350062CA33008A42320046C6300040552F0021EF2D0099932C0055422B0009FB29006ABD28002E8927000E5E2600C43B25000F222400AE10230061072200EB052100110C20009A191F004D2E1E00F4491D005B6C1C004E951B009DC41A0016FA19008C351900D1761800B9BD1700190A1700C95B16009FB21500750E1500256F14008AD41300823E1300E8AC12009C1F12007D9611006B11110048901000F712100059990F00"> {layer = "classes"} : tensor<256xi32>
  loop.func @panel_product_0(%panel: !loop.const_ptr, %weights: !loop.const_ptr, %records: !loop.const_ptr, %output: !loop.ptr) do {
    %0 = loop.const dense<127> : i32
    %1 = loop.const dense<-20> : i32
    %2 = loop.const dense<31> : i32
    %3 = loop.const dense<1> : i32
    %4 = loop.const dense<31> : i64
    %5 = loop.const dense<1073741824> : i64
    %6 = loop.const dense<28> : index
    %7 = loop.const dense<24> : index
    %8 = loop.const dense<16> : i32
    %9 = loop.const dense<32768> : i32
    %10 = loop.const dense<20> : index
    %11 = loop.const dense<16> : index
    %12 = loop.const dense<4> : index
    %13 = loop.const dense<2> : index
    %14 = loop.const dense<12> : index
    %15 = loop.const dense<0> : i32
    %16 = loop.const dense<96> : index
    %17 = loop.const dense<8> : index
    %18 = loop.const dense<0> : index
    loop.for %channel = %18 to %17 do {
      %19 = loop.div %channel, %17 : index
      %20 = loop.mul %19, %16 : index
      %21 = loop.rem %channel, %17 : index
      %22 = loop.add %20, %21 : index
      %23 = loop.offset %weights, %22 : !loop.const_ptr
      %whole = loop.var %15 : !loop.variable<i32>
      %whole_1 = loop.var %15 : !loop.variable<i32>
      %upper = loop.var %15 : !loop.variable<i32>
      %upper_1 = loop.var %15 : !loop.variable<i32>
      loop.for %tap = %18 to %14 {step = 2} do {
        %24 = loop.mul %tap, %13 : index
        %25 = loop.mul %24, %12 : index
        %26 = loop.offset %panel, %25 : !loop.const_ptr
        %27 = loop.mul %tap, %17 : index
        %28 = loop.offset %23, %27 : !loop.const_ptr
        %29 = loop.load %28, %18 : i8
        %30 = loop.cast %29 : i32
        %31 = loop.load %28, %17 : i8
        %32 = loop.cast %31 : i32
        %33 = loop.load %26, %11 : i32
        %34 = loop.mul %33, %30 : i32
        %35 = loop.load %26, %10 : i32
        %36 = loop.mul %35, %32 : i32
        %37 = loop.add %34, %36 : i32
        %38 = loop.get %whole : i32
        %39 = loop.add %38, %37 : i32
        loop.set %whole, %39
        %40 = loop.add %37, %9 : i32
        %41 = loop.shr %40, %8 : i32
        %42 = loop.get %upper : i32
        %43 = loop.add %42, %41 : i32
        loop.set %upper, %43
        %44 = loop.load %26, %7 : i32
        %45 = loop.mul %44, %30 : i32
        %46 = loop.load %26, %6 : i32
        %47 = loop.mul %46, %32 : i32
        %48 = loop.add %45, %47 : i32
        %49 = loop.get %whole_1 : i32
        %50 = loop.add %49, %48 : i32
        loop.set %whole_1, %50
        %51 = loop.add %48, %9 : i32
        %52 = loop.shr %51, %8 : i32
        %53 = loop.get %upper_1 : i32
        %54 = loop.add %53, %52 : i32
        loop.set %upper_1, %54
      }
      %55 = loop.mul %channel, %12 : index
      %56 = loop.mul %55, %12 : index
      %57 = loop.offset %records, %56 : !loop.const_ptr
      %58 = loop.get %upper : i32
      %59 = loop.get %whole : i32
      %60 = loop.shl %58, %8 : i32
      %61 = loop.sub %59, %60 : i32
      %62 = loop.load %panel, %18 : i32
      %63 = loop.cast %62 : index
      %64 = loop.add %63, %channel : index
      %65 = loop.load %57, %18 : i32
      %66 = loop.add %61, %65 : i32
      %67 = loop.load %57, %14 : i32
      %68 = loop.load %57, %12 : i32
      %69 = loop.load %57, %17 : i32
      %70 = loop.shl %69, %8 : i32
      %71 = loop.add %68, %70 : i32
      %72 = loop.cast %66 : i64
      %73 = loop.cast %71 : i64
      %74 = loop.mul %72, %73 : i64
      %75 = loop.add %74, %5 : i64
      %76 = loop.shr %75, %4 : i64
      %77 = loop.cast %76 : i32
      %78 = loop.shl %3, %67 : i32
      %79 = loop.sub %78, %3 : i32
      %80 = loop.shr %79, %3 : i32
      %81 = loop.shr %77, %2 : i32
      %82 = loop.sub %80, %81 : i32
      %83 = loop.shr %77, %67 : i32
      %84 = loop.and %77, %79 : i32
      %85 = loop.sub %82, %84 : i32
      %86 = loop.shr %85, %2 : i32
      %87 = loop.sub %83, %86 : i32
      %88 = loop.add %87, %1 : i32
      %89 = loop.max %1, %88 : i32
      %90 = loop.min %0, %89 : i32
      %91 = loop.cast %90 : i8
      loop.store %91, %output, %64
      %92 = loop.load %panel, %12 : i32
      %93 = loop.cast %92 : index
      %94 = loop.add %93, %channel : index
      %95 = loop.load %57, %18 : i32
      %96 = loop.add %58, %95 : i32
      %97 = loop.load %57, %14 : i32
      %98 = loop.load %57, %12 : i32
      %99 = loop.load %57, %17 : i32
      %100 = loop.shl %99, %8 : i32
      %101 = loop.add %98, %100 : i32
      %102 = loop.cast %96 : i64
      %103 = loop.cast %101 : i64
      %104 = loop.mul %102, %103 : i64
      %105 = loop.add %104, %5 : i64
      %106 = loop.shr %105, %4 : i64
      %107 = loop.cast %106 : i32
      %108 = loop.shl %3, %97 : i32
      %109 = loop.sub %108, %3 : i32
      %110 = loop.shr %109, %3 : i32
      %111 = loop.shr %107, %2 : i32
      %112 = loop.sub %110, %111 : i32
      %113 = loop.shr %107, %97 : i32
      %114 = loop.and %107, %109 : i32
      %115 = loop.sub %112, %114 : i32
      %116 = loop.shr %115, %2 : i32
      %117 = loop.sub %113, %116 : i32
      %118 = loop.add %117, %1 : i32
      %119 = loop.max %1, %118 : i32
      %120 = loop.min %0, %119 : i32
      %121 = loop.cast %120 : i8
      loop.store %121, %output, %94
      %122 = loop.get %upper_1 : i32
      %123 = loop.get %whole_1 : i32
      %124 = loop.shl %122, %8 : i32
      %125 = loop.sub %123, %124 : i32
      %126 = loop.load %panel, %17 : i32
      %127 = loop.cast %126 : index
      %128 = loop.add %127, %channel : index
      %129 = loop.load %57, %18 : i32
      %130 = loop.add %125, %129 : i32
      %131 = loop.load %57, %14 : i32
      %132 = loop.load %57, %12 : i32
      %133 = loop.load %57, %17 : i32
      %134 = loop.shl %133, %8 : i32
      %135 = loop.add %132, %134 : i32
      %136 = loop.cast %130 : i64
      %137 = loop.cast %135 : i64
      %138 = loop.mul %136, %137 : i64
      %139 = loop.add %138, %5 : i64
      %140 = loop.shr %139, %4 : i64
      %141 = loop.cast %140 : i32
      %142 = loop.shl %3, %131 : i32
      %143 = loop.sub %142, %3 : i32
      %144 = loop.shr %143, %3 : i32
      %145 = loop.shr %141, %2 : i32
      %146 = loop.sub %144, %145 : i32
      %147 = loop.shr %141, %131 : i32
      %148 = loop.and %141, %143 : i32
      %149 = loop.sub %146, %148 : i32
      %150 = loop.shr %149, %2 : i32
      %151 = loop.sub %147, %150 : i32
      %152 = loop.add %151, %1 : i32
      %153 = loop.max %1, %152 : i32
      %154 = loop.min %0, %153 : i32
      %155 = loop.cast %154 : i8
      loop.store %155, %output, %128
      %156 = loop.load %panel, %14 : i32
      %157 = loop.cast %156 : index
      %158 = loop.add %157, %channel : index
      %159 = loop.load %57, %18 : i32
      %160 = loop.add %122, %159 : i32
      %161 = loop.load %57, %14 : i32
      %162 = loop.load %57, %12 : i32
      %163 = loop.load %57, %17 : i32
      %164 = loop.shl %163, %8 : i32
      %165 = loop.add %162, %164 : i32
      %166 = loop.cast %160 : i64
      %167 = loop.cast %165 : i64
      %168 = loop.mul %166, %167 : i64
      %169 = loop.add %168, %5 : i64
      %170 = loop.shr %169, %4 : i64
      %171 = loop.cast %170 : i32
      %172 = loop.shl %3, %161 : i32
      %173 = loop.sub %172, %3 : i32
      %174 = loop.shr %173, %3 : i32
      %175 = loop.shr %171, %2 : i32
      %176 = loop.sub %174, %175 : i32
      %177 = loop.shr %171, %161 : i32
      %178 = loop.and %171, %173 : i32
      %179 = loop.sub %176, %178 : i32
      %180 = loop.shr %179, %2 : i32
      %181 = loop.sub %177, %180 : i32
      %182 = loop.add %181, %1 : i32
      %183 = loop.max %1, %182 : i32
      %184 = loop.min %0, %183 : i32
      %185 = loop.cast %184 : i8
      loop.store %185, %output, %158
    }
  }
  loop.func @portable_conv_0(%input: !loop.const_ptr, %output: !loop.ptr, %scratch: !loop.ptr, %padding: !loop.const_ptr, %records: !loop.const_ptr, %weights: !loop.const_ptr) do {
    %0 = loop.const dense<65536> : i32
    %1 = loop.const dense<115> : index
    %2 = loop.const dense<112> : index
    %3 = loop.const dense<true> : i1
    %4 = loop.const dense<16> : index
    %5 = loop.const dense<3> : index
    %6 = loop.const dense<4> : index
    %7 = loop.const dense<8> : index
    %8 = loop.const dense<1> : index
    %9 = loop.const dense<7> : index
    %10 = loop.const dense<2> : index
    %11 = loop.const dense<64> : index
    %12 = loop.const dense<0> : index
    %row = loop.var %12 : !loop.variable<index>
    %column = loop.var %12 : !loop.variable<index>
    loop.for %done = %12 to %11 {step = 4} do {
      loop.for %pair = %12 to %10 do {
        %y = loop.get %row : index
        %x = loop.get %column : index
        %13 = loop.lt %x, %9 : i1
        loop.if %13 do {
          %14 = loop.add %x, %8 : index
          loop.set %column, %14
        } else do {
          %15 = loop.add %y, %8 : index
          %16 = loop.lt %15, %7 : i1
          loop.if %16 do {
            loop.set %column, %12
            loop.set %row, %15
          }
        }
        %y_1 = loop.get %row : index
        %x_1 = loop.get %column : index
        %17 = loop.lt %x_1, %9 : i1
        loop.if %17 do {
          %18 = loop.add %x_1, %8 : index
          loop.set %column, %18
        } else do {
          %19 = loop.add %y_1, %8 : index
          %20 = loop.lt %19, %7 : i1
          loop.if %20 do {
            loop.set %column, %12
            loop.set %row, %19
          }
        }
        %21 = loop.mul %x, %7 : index
        %22 = loop.mul %y, %11 : index
        %23 = loop.add %21, %22 : index
        %24 = loop.cast %23 : i32
        %25 = loop.mul %pair, %10 : index
        %26 = loop.mul %25, %6 : index
        %27 = loop.offset %scratch, %26 : !loop.ptr
        loop.store %24, %27, %12
        %28 = loop.mul %x_1, %7 : index
        %29 = loop.mul %y_1, %11 : index
        %30 = loop.add %28, %29 : index
        %31 = loop.cast %30 : i32
        loop.store %31, %27, %6
        loop.for %i = %12 to %5 do {
          %32 = loop.mul %y, %10 : index
          %33 = loop.add %32, %i : index
          %34 = loop.mul %x, %10 : index
          %run = loop.var %padding : !loop.variable<!loop.const_ptr>
          %35 = loop.ge %33, %12 : i1
          %36 = loop.lt %33, %4 : i1
          %37 = loop.and %35, %36 : i1
          loop.if %37 do {
            %38 = loop.mul %33, %4 : index
            %39 = loop.offset %input, %38 : !loop.const_ptr
            %40 = loop.ge %x, %12 : i1
            %41 = loop.and %40, %13 : i1
            %42 = loop.xor %41, %3 : i1
            loop.if %42 do {
              loop.for %j = %12 to %5 do {
                %43 = loop.add %34, %j : index
                %44 = loop.ge %43, %12 : i1
                %45 = loop.lt %43, %4 : i1
                %46 = loop.and %44, %45 : i1
                %47 = loop.select %46, %43, %12 : index
                %48 = loop.offset %39, %47 : !loop.const_ptr
                %49 = loop.select %46, %48, %padding : !loop.const_ptr
                %50 = loop.add %j, %2 : index
                %51 = loop.offset %scratch, %50 : !loop.ptr
                %52 = loop.load %49, %12 : i8
                loop.store %52, %51, %12
              }
            }
            %53 = loop.select %41, %34, %12 : index
            %54 = loop.offset %39, %53 : !loop.const_ptr
            %55 = loop.offset %scratch, %2 : !loop.ptr
            %56 = loop.select %41, %54, %55 : !loop.const_ptr
            loop.set %run, %56
          }
          %57 = loop.get %run : !loop.const_ptr
          %58 = loop.mul %y_1, %10 : index
          %59 = loop.add %58, %i : index
          %60 = loop.mul %x_1, %10 : index
          %run_1 = loop.var %padding : !loop.variable<!loop.const_ptr>
          %61 = loop.ge %59, %12 : i1
          %62 = loop.lt %59, %4 : i1
          %63 = loop.and %61, %62 : i1
          loop.if %63 do {
            %64 = loop.mul %59, %4 : index
            %65 = loop.offset %input, %64 : !loop.const_ptr
            %66 = loop.ge %x_1, %12 : i1
            %67 = loop.and %66, %17 : i1
            %68 = loop.xor %67, %3 : i1
            loop.if %68 do {
              loop.for %j_1 = %12 to %5 do {
                %69 = loop.add %60, %j_1 : index
                %70 = loop.ge %69, %12 : i1
                %71 = loop.lt %69, %4 : i1
                %72 = loop.and %70, %71 : i1
                %73 = loop.select %72, %69, %12 : index
                %74 = loop.offset %65, %73 : !loop.const_ptr
                %75 = loop.select %72, %74, %padding : !loop.const_ptr
                %76 = loop.add %j_1, %1 : index
                %77 = loop.offset %scratch, %76 : !loop.ptr
                %78 = loop.load %75, %12 : i8
                loop.store %78, %77, %12
              }
            }
            %79 = loop.select %67, %60, %12 : index
            %80 = loop.offset %65, %79 : !loop.const_ptr
            %81 = loop.offset %scratch, %1 : !loop.ptr
            %82 = loop.select %67, %80, %81 : !loop.const_ptr
            loop.set %run_1, %82
          }
          %83 = loop.get %run_1 : !loop.const_ptr
          %84 = loop.mul %i, %6 : index
          %85 = loop.add %84, %pair : index
          %86 = loop.mul %85, %10 : index
          %87 = loop.mul %86, %6 : index
          %88 = loop.add %87, %4 : index
          %89 = loop.offset %scratch, %88 : !loop.ptr
          %words = loop.var %89 : !loop.variable<!loop.ptr>
          %pixel = loop.var %57 : !loop.variable<!loop.const_ptr>
          %pixel_1 = loop.var %83 : !loop.variable<!loop.const_ptr>
          %90 = loop.get %words : !loop.ptr
          %91 = loop.get %pixel : !loop.const_ptr
          %92 = loop.get %pixel_1 : !loop.const_ptr
          %93 = loop.load %91, %12 : i8
          %94 = loop.cast %93 : i32
          %95 = loop.load %92, %12 : i8
          %96 = loop.cast %95 : i32
          %97 = loop.mul %96, %0 : i32
          %98 = loop.add %94, %97 : i32
          loop.store %98, %90, %12
          %99 = loop.load %91, %8 : i8
          %100 = loop.cast %99 : i32
          %101 = loop.load %92, %8 : i8
          %102 = loop.cast %101 : i32
          %103 = loop.mul %102, %0 : i32
          %104 = loop.add %100, %103 : i32
          loop.store %104, %90, %6
          %105 = loop.load %91, %10 : i8
          %106 = loop.cast %105 : i32
          %107 = loop.load %92, %10 : i8
          %108 = loop.cast %107 : i32
          %109 = loop.mul %108, %0 : i32
          %110 = loop.add %106, %109 : i32
          loop.store %110, %90, %4
        }
      }
      loop.call @panel_product_0 %scratch, %weights, %records, %output
    }
  }
  loop.func @panel_product_1(%panel: !loop.const_ptr, %weights: !loop.const_ptr, %records: !loop.const_ptr, %output: !loop.ptr) do {
    %0 = loop.const dense<127> : i32
    %1 = loop.const dense<-20> : i32
    %2 = loop.const dense<31> : i32
    %3 = loop.const dense<1> : i32
    %4 = loop.const dense<31> : i64
    %5 = loop.const dense<1073741824> : i64
    %6 = loop.const dense<12> : index
    %7 = loop.const dense<28> : index
    %8 = loop.const dense<24> : index
    %9 = loop.const dense<16> : i32
    %10 = loop.const dense<32768> : i32
    %11 = loop.const dense<20> : index
    %12 = loop.const dense<16> : index
    %13 = loop.const dense<4> : index
    %14 = loop.const dense<2> : index
    %15 = loop.const dense<72> : index
    %16 = loop.const dense<0> : i32
    %17 = loop.const dense<576> : index
    %18 = loop.const dense<8> : index
    %19 = loop.const dense<0> : index
    loop.for %channel = %19 to %18 do {
      %20 = loop.div %channel, %18 : index
      %21 = loop.mul %20, %17 : index
      %22 = loop.rem %channel, %18 : index
      %23 = loop.add %21, %22 : index
      %24 = loop.offset %weights, %23 : !loop.const_ptr
      %whole = loop.var %16 : !loop.variable<i32>
      %whole_1 = loop.var %16 : !loop.variable<i32>
      %upper = loop.var %16 : !loop.variable<i32>
      %upper_1 = loop.var %16 : !loop.variable<i32>
      loop.for %tap = %19 to %15 {step = 2} do {
        %25 = loop.mul %tap, %14 : index
        %26 = loop.mul %25, %13 : index
        %27 = loop.offset %panel, %26 : !loop.const_ptr
        %28 = loop.mul %tap, %18 : index
        %29 = loop.offset %24, %28 : !loop.const_ptr
        %30 = loop.load %29, %19 : i8
        %31 = loop.cast %30 : i32
        %32 = loop.load %29, %18 : i8
        %33 = loop.cast %32 : i32
        %34 = loop.load %27, %12 : i32
        %35 = loop.mul %34, %31 : i32
        %36 = loop.load %27, %11 : i32
        %37 = loop.mul %36, %33 : i32
        %38 = loop.add %35, %37 : i32
        %39 = loop.get %whole : i32
        %40 = loop.add %39, %38 : i32
        loop.set %whole, %40
        %41 = loop.add %38, %10 : i32
        %42 = loop.shr %41, %9 : i32
        %43 = loop.get %upper : i32
        %44 = loop.add %43, %42 : i32
        loop.set %upper, %44
        %45 = loop.load %27, %8 : i32
        %46 = loop.mul %45, %31 : i32
        %47 = loop.load %27, %7 : i32
        %48 = loop.mul %47, %33 : i32
        %49 = loop.add %46, %48 : i32
        %50 = loop.get %whole_1 : i32
        %51 = loop.add %50, %49 : i32
        loop.set %whole_1, %51
        %52 = loop.add %49, %10 : i32
        %53 = loop.shr %52, %9 : i32
        %54 = loop.get %upper_1 : i32
        %55 = loop.add %54, %53 : i32
        loop.set %upper_1, %55
      }
      %56 = loop.mul %channel, %13 : index
      %57 = loop.mul %56, %13 : index
      %58 = loop.offset %records, %57 : !loop.const_ptr
      %59 = loop.get %upper : i32
      %60 = loop.get %whole : i32
      %61 = loop.shl %59, %9 : i32
      %62 = loop.sub %60, %61 : i32
      %63 = loop.load %panel, %19 : i32
      %64 = loop.cast %63 : index
      %65 = loop.add %64, %channel : index
      %66 = loop.load %58, %19 : i32
      %67 = loop.add %62, %66 : i32
      %68 = loop.load %58, %6 : i32
      %69 = loop.load %58, %13 : i32
      %70 = loop.load %58, %18 : i32
      %71 = loop.shl %70, %9 : i32
      %72 = loop.add %69, %71 : i32
      %73 = loop.cast %67 : i64
      %74 = loop.cast %72 : i64
      %75 = loop.mul %73, %74 : i64
      %76 = loop.add %75, %5 : i64
      %77 = loop.shr %76, %4 : i64
      %78 = loop.cast %77 : i32
      %79 = loop.shl %3, %68 : i32
      %80 = loop.sub %79, %3 : i32
      %81 = loop.shr %80, %3 : i32
      %82 = loop.shr %78, %2 : i32
      %83 = loop.sub %81, %82 : i32
      %84 = loop.shr %78, %68 : i32
      %85 = loop.and %78, %80 : i32
      %86 = loop.sub %83, %85 : i32
      %87 = loop.shr %86, %2 : i32
      %88 = loop.sub %84, %87 : i32
      %89 = loop.add %88, %1 : i32
      %90 = loop.max %1, %89 : i32
      %91 = loop.min %0, %90 : i32
      %92 = loop.cast %91 : i8
      loop.store %92, %output, %65
      %93 = loop.load %panel, %13 : i32
      %94 = loop.cast %93 : index
      %95 = loop.add %94, %channel : index
      %96 = loop.load %58, %19 : i32
      %97 = loop.add %59, %96 : i32
      %98 = loop.load %58, %6 : i32
      %99 = loop.load %58, %13 : i32
      %100 = loop.load %58, %18 : i32
      %101 = loop.shl %100, %9 : i32
      %102 = loop.add %99, %101 : i32
      %103 = loop.cast %97 : i64
      %104 = loop.cast %102 : i64
      %105 = loop.mul %103, %104 : i64
      %106 = loop.add %105, %5 : i64
      %107 = loop.shr %106, %4 : i64
      %108 = loop.cast %107 : i32
      %109 = loop.shl %3, %98 : i32
      %110 = loop.sub %109, %3 : i32
      %111 = loop.shr %110, %3 : i32
      %112 = loop.shr %108, %2 : i32
      %113 = loop.sub %111, %112 : i32
      %114 = loop.shr %108, %98 : i32
      %115 = loop.and %108, %110 : i32
      %116 = loop.sub %113, %115 : i32
      %117 = loop.shr %116, %2 : i32
      %118 = loop.sub %114, %117 : i32
      %119 = loop.add %118, %1 : i32
      %120 = loop.max %1, %119 : i32
      %121 = loop.min %0, %120 : i32
      %122 = loop.cast %121 : i8
      loop.store %122, %output, %95
      %123 = loop.get %upper_1 : i32
      %124 = loop.get %whole_1 : i32
      %125 = loop.shl %123, %9 : i32
      %126 = loop.sub %124, %125 : i32
      %127 = loop.load %panel, %18 : i32
      %128 = loop.cast %127 : index
      %129 = loop.add %128, %channel : index
      %130 = loop.load %58, %19 : i32
      %131 = loop.add %126, %130 : i32
      %132 = loop.load %58, %6 : i32
      %133 = loop.load %58, %13 : i32
      %134 = loop.load %58, %18 : i32
      %135 = loop.shl %134, %9 : i32
      %136 = loop.add %133, %135 : i32
      %137 = loop.cast %131 : i64
      %138 = loop.cast %136 : i64
      %139 = loop.mul %137, %138 : i64
      %140 = loop.add %139, %5 : i64
      %141 = loop.shr %140, %4 : i64
      %142 = loop.cast %141 : i32
      %143 = loop.shl %3, %132 : i32
      %144 = loop.sub %143, %3 : i32
      %145 = loop.shr %144, %3 : i32
      %146 = loop.shr %142, %2 : i32
      %147 = loop.sub %145, %146 : i32
      %148 = loop.shr %142, %132 : i32
      %149 = loop.and %142, %144 : i32
      %150 = loop.sub %147, %149 : i32
      %151 = loop.shr %150, %2 : i32
      %152 = loop.sub %148, %151 : i32
      %153 = loop.add %152, %1 : i32
      %154 = loop.max %1, %153 : i32
      %155 = loop.min %0, %154 : i32
      %156 = loop.cast %155 : i8
      loop.store %156, %output, %129
      %157 = loop.load %panel, %6 : i32
      %158 = loop.cast %157 : index
      %159 = loop.add %158, %channel : index
      %160 = loop.load %58, %19 : i32
      %161 = loop.add %123, %160 : i32
      %162 = loop.load %58, %6 : i32
      %163 = loop.load %58, %13 : i32
      %164 = loop.load %58, %18 : i32
      %165 = loop.shl %164, %9 : i32
      %166 = loop.add %163, %165 : i32
      %167 = loop.cast %161 : i64
      %168 = loop.cast %166 : i64
      %169 = loop.mul %167, %168 : i64
      %170 = loop.add %169, %5 : i64
      %171 = loop.shr %170, %4 : i64
      %172 = loop.cast %171 : i32
      %173 = loop.shl %3, %162 : i32
      %174 = loop.sub %173, %3 : i32
      %175 = loop.shr %174, %3 : i32
      %176 = loop.shr %172, %2 : i32
      %177 = loop.sub %175, %176 : i32
      %178 = loop.shr %172, %162 : i32
      %179 = loop.and %172, %174 : i32
      %180 = loop.sub %177, %179 : i32
      %181 = loop.shr %180, %2 : i32
      %182 = loop.sub %178, %181 : i32
      %183 = loop.add %182, %1 : i32
      %184 = loop.max %1, %183 : i32
      %185 = loop.min %0, %184 : i32
      %186 = loop.cast %185 : i8
      loop.store %186, %output, %159
    }
  }
  loop.func @portable_conv_1(%input: !loop.const_ptr, %output: !loop.ptr, %scratch: !loop.ptr, %padding: !loop.const_ptr, %records: !loop.const_ptr, %weights: !loop.const_ptr) do {
    %0 = loop.const dense<52> : index
    %1 = loop.const dense<7> : index
    %2 = loop.const dense<48> : index
    %3 = loop.const dense<6> : index
    %4 = loop.const dense<36> : index
    %5 = loop.const dense<5> : index
    %6 = loop.const dense<20> : index
    %7 = loop.const dense<65536> : i32
    %8 = loop.const dense<24> : index
    %9 = loop.const dense<616> : index
    %10 = loop.const dense<592> : index
    %11 = loop.const dense<true> : i1
    %12 = loop.const dense<64> : index
    %13 = loop.const dense<32> : index
    %14 = loop.const dense<8> : index
    %15 = loop.const dense<4> : index
    %16 = loop.const dense<1> : index
    %17 = loop.const dense<3> : index
    %18 = loop.const dense<2> : index
    %19 = loop.const dense<16> : index
    %20 = loop.const dense<0> : index
    %row = loop.var %20 : !loop.variable<index>
    %column = loop.var %20 : !loop.variable<index>
    loop.for %done = %20 to %19 {step = 4} do {
      loop.for %pair = %20 to %18 do {
        %y = loop.get %row : index
        %x = loop.get %column : index
        %21 = loop.lt %x, %17 : i1
        loop.if %21 do {
          %22 = loop.add %x, %16 : index
          loop.set %column, %22
        } else do {
          %23 = loop.add %y, %16 : index
          %24 = loop.lt %23, %15 : i1
          loop.if %24 do {
            loop.set %column, %20
            loop.set %row, %23
          }
        }
        %y_1 = loop.get %row : index
        %x_1 = loop.get %column : index
        %25 = loop.lt %x_1, %17 : i1
        loop.if %25 do {
          %26 = loop.add %x_1, %16 : index
          loop.set %column, %26
        } else do {
          %27 = loop.add %y_1, %16 : index
          %28 = loop.lt %27, %15 : i1
          loop.if %28 do {
            loop.set %column, %20
            loop.set %row, %27
          }
        }
        %29 = loop.mul %x, %14 : index
        %30 = loop.mul %y, %13 : index
        %31 = loop.add %29, %30 : index
        %32 = loop.cast %31 : i32
        %33 = loop.mul %pair, %18 : index
        %34 = loop.mul %33, %15 : index
        %35 = loop.offset %scratch, %34 : !loop.ptr
        loop.store %32, %35, %20
        %36 = loop.mul %x_1, %14 : index
        %37 = loop.mul %y_1, %13 : index
        %38 = loop.add %36, %37 : index
        %39 = loop.cast %38 : i32
        loop.store %39, %35, %15
        loop.for %i = %20 to %17 do {
          %40 = loop.mul %y, %18 : index
          %41 = loop.add %40, %i : index
          %42 = loop.mul %x, %18 : index
          %run = loop.var %padding : !loop.variable<!loop.const_ptr>
          %43 = loop.ge %41, %20 : i1
          %44 = loop.lt %41, %14 : i1
          %45 = loop.and %43, %44 : i1
          loop.if %45 do {
            %46 = loop.mul %41, %12 : index
            %47 = loop.offset %input, %46 : !loop.const_ptr
            %48 = loop.ge %x, %20 : i1
            %49 = loop.and %48, %21 : i1
            %50 = loop.xor %49, %11 : i1
            loop.if %50 do {
              loop.for %j = %20 to %17 do {
                %51 = loop.add %42, %j : index
                %52 = loop.ge %51, %20 : i1
                %53 = loop.lt %51, %14 : i1
                %54 = loop.and %52, %53 : i1
                %55 = loop.mul %51, %14 : index
                %56 = loop.select %54, %55, %20 : index
                %57 = loop.offset %47, %56 : !loop.const_ptr
                %58 = loop.select %54, %57, %padding : !loop.const_ptr
                %59 = loop.mul %j, %14 : index
                %60 = loop.add %59, %10 : index
                %61 = loop.offset %scratch, %60 : !loop.ptr
                loop.copy %61, %58, %14
              }
            }
            %62 = loop.mul %42, %14 : index
            %63 = loop.select %49, %62, %20 : index
            %64 = loop.offset %47, %63 : !loop.const_ptr
            %65 = loop.offset %scratch, %10 : !loop.ptr
            %66 = loop.select %49, %64, %65 : !loop.const_ptr
            loop.set %run, %66
          }
          %67 = loop.get %run : !loop.const_ptr
          %68 = loop.mul %y_1, %18 : index
          %69 = loop.add %68, %i : index
          %70 = loop.mul %x_1, %18 : index
          %run_1 = loop.var %padding : !loop.variable<!loop.const_ptr>
          %71 = loop.ge %69, %20 : i1
          %72 = loop.lt %69, %14 : i1
          %73 = loop.and %71, %72 : i1
          loop.if %73 do {
            %74 = loop.mul %69, %12 : index
            %75 = loop.offset %input, %74 : !loop.const_ptr
            %76 = loop.ge %x_1, %20 : i1
            %77 = loop.and %76, %25 : i1
            %78 = loop.xor %77, %11 : i1
            loop.if %78 do {
              loop.for %j_1 = %20 to %17 do {
                %79 = loop.add %70, %j_1 : index
                %80 = loop.ge %79, %20 : i1
                %81 = loop.lt %79, %14 : i1
                %82 = loop.and %80, %81 : i1
                %83 = loop.mul %79, %14 : index
                %84 = loop.select %82, %83, %20 : index
                %85 = loop.offset %75, %84 : !loop.const_ptr
                %86 = loop.select %82, %85, %padding : !loop.const_ptr
                %87 = loop.mul %j_1, %14 : index
                %88 = loop.add %87, %9 : index
                %89 = loop.offset %scratch, %88 : !loop.ptr
                loop.copy %89, %86, %14
              }
            }
            %90 = loop.mul %70, %14 : index
            %91 = loop.select %77, %90, %20 : index
            %92 = loop.offset %75, %91 : !loop.const_ptr
            %93 = loop.offset %scratch, %9 : !loop.ptr
            %94 = loop.select %77, %92, %93 : !loop.const_ptr
            loop.set %run_1, %94
          }
          %95 = loop.get %run_1 : !loop.const_ptr
          %96 = loop.mul %i, %8 : index
          %97 = loop.add %96, %pair : index
          %98 = loop.mul %97, %18 : index
          %99 = loop.mul %98, %15 : index
          %100 = loop.add %99, %19 : index
          %101 = loop.offset %scratch, %100 : !loop.ptr
          %words = loop.var %101 : !loop.variable<!loop.ptr>
          %pixel = loop.var %67 : !loop.variable<!loop.const_ptr>
          %pixel_1 = loop.var %95 : !loop.variable<!loop.const_ptr>
          loop.for %i_1 = %20 to %18 do {
            %102 = loop.get %words : !loop.ptr
            %103 = loop.get %pixel : !loop.const_ptr
            %104 = loop.get %pixel_1 : !loop.const_ptr
            %105 = loop.load %103, %20 : i8
            %106 = loop.cast %105 : i32
            %107 = loop.load %104, %20 : i8
            %108 = loop.cast %107 : i32
            %109 = loop.mul %108, %7 : i32
            %110 = loop.add %106, %109 : i32
            loop.store %110, %102, %20
            %111 = loop.load %103, %16 : i8
            %112 = loop.cast %111 : i32
            %113 = loop.load %104, %16 : i8
            %114 = loop.cast %113 : i32
            %115 = loop.mul %114, %7 : i32
            %116 = loop.add %112, %115 : i32
            loop.store %116, %102, %15
            %117 = loop.load %103, %18 : i8
            %118 = loop.cast %117 : i32
            %119 = loop.load %104, %18 : i8
            %120 = loop.cast %119 : i32
            %121 = loop.mul %120, %7 : i32
            %122 = loop.add %118, %121 : i32
            loop.store %122, %102, %19
            %123 = loop.load %103, %17 : i8
            %124 = loop.cast %123 : i32
            %125 = loop.load %104, %17 : i8
            %126 = loop.cast %125 : i32
            %127 = loop.mul %126, %7 : i32
            %128 = loop.add %124, %127 : i32
            loop.store %128, %102, %6
            %129 = loop.load %103, %15 : i8
            %130 = loop.cast %129 : i32
            %131 = loop.load %104, %15 : i8
            %132 = loop.cast %131 : i32
            %133 = loop.mul %132, %7 : i32
            %134 = loop.add %130, %133 : i32
            loop.store %134, %102, %13
            %135 = loop.load %103, %5 : i8
            %136 = loop.cast %135 : i32
            %137 = loop.load %104, %5 : i8
            %138 = loop.cast %137 : i32
            %139 = loop.mul %138, %7 : i32
            %140 = loop.add %136, %139 : i32
            loop.store %140, %102, %4
            %141 = loop.load %103, %3 : i8
            %142 = loop.cast %141 : i32
            %143 = loop.load %104, %3 : i8
            %144 = loop.cast %143 : i32
            %145 = loop.mul %144, %7 : i32
            %146 = loop.add %142, %145 : i32
            loop.store %146, %102, %2
            %147 = loop.load %103, %1 : i8
            %148 = loop.cast %147 : i32
            %149 = loop.load %104, %1 : i8
            %150 = loop.cast %149 : i32
            %151 = loop.mul %150, %7 : i32
            %152 = loop.add %148, %151 : i32
            loop.store %152, %102, %0
            %153 = loop.get %words : !loop.ptr
            %154 = loop.offset %153, %12 : !loop.ptr
            loop.set %words, %154
            %155 = loop.get %pixel : !loop.const_ptr
            %156 = loop.offset %155, %14 : !loop.const_ptr
            loop.set %pixel, %156
            %157 = loop.get %pixel_1 : !loop.const_ptr
            %158 = loop.offset %157, %14 : !loop.const_ptr
            loop.set %pixel_1, %158
          }
          %159 = loop.get %words : !loop.ptr
          %160 = loop.get %pixel : !loop.const_ptr
          %161 = loop.get %pixel_1 : !loop.const_ptr
          %162 = loop.load %160, %20 : i8
          %163 = loop.cast %162 : i32
          %164 = loop.load %161, %20 : i8
          %165 = loop.cast %164 : i32
          %166 = loop.mul %165, %7 : i32
          %167 = loop.add %163, %166 : i32
          loop.store %167, %159, %20
          %168 = loop.load %160, %16 : i8
          %169 = loop.cast %168 : i32
          %170 = loop.load %161, %16 : i8
          %171 = loop.cast %170 : i32
          %172 = loop.mul %171, %7 : i32
          %173 = loop.add %169, %172 : i32
          loop.store %173, %159, %15
          %174 = loop.load %160, %18 : i8
          %175 = loop.cast %174 : i32
          %176 = loop.load %161, %18 : i8
          %177 = loop.cast %176 : i32
          %178 = loop.mul %177, %7 : i32
          %179 = loop.add %175, %178 : i32
          loop.store %179, %159, %19
          %180 = loop.load %160, %17 : i8
          %181 = loop.cast %180 : i32
          %182 = loop.load %161, %17 : i8
          %183 = loop.cast %182 : i32
          %184 = loop.mul %183, %7 : i32
          %185 = loop.add %181, %184 : i32
          loop.store %185, %159, %6
          %186 = loop.load %160, %15 : i8
          %187 = loop.cast %186 : i32
          %188 = loop.load %161, %15 : i8
          %189 = loop.cast %188 : i32
          %190 = loop.mul %189, %7 : i32
          %191 = loop.add %187, %190 : i32
          loop.store %191, %159, %13
          %192 = loop.load %160, %5 : i8
          %193 = loop.cast %192 : i32
          %194 = loop.load %161, %5 : i8
          %195 = loop.cast %194 : i32
          %196 = loop.mul %195, %7 : i32
          %197 = loop.add %193, %196 : i32
          loop.store %197, %159, %4
          %198 = loop.load %160, %3 : i8
          %199 = loop.cast %198 : i32
          %200 = loop.load %161, %3 : i8
          %201 = loop.cast %200 : i32
          %202 = loop.mul %201, %7 : i32
          %203 = loop.add %199, %202 : i32
          loop.store %203, %159, %2
          %204 = loop.load %160, %1 : i8
          %205 = loop.cast %204 : i32
          %206 = loop.load %161, %1 : i8
          %207 = loop.cast %206 : i32
          %208 = loop.mul %207, %7 : i32
          %209 = loop.add %205, %208 : i32
          loop.store %209, %159, %0
        }
      }
      loop.call @panel_product_1 %scratch, %weights, %records, %output
    }
  }
  loop.func @block_product_0(%input: !loop.const_ptr, %weights: !loop.const_ptr, %records: !loop.const_ptr, %output: !loop.ptr, %start: i32) do {
    %0 = loop.const dense<127> : i32
    %1 = loop.const dense<-128> : i32
    %2 = loop.const dense<-20> : i32
    %3 = loop.const dense<31> : i32
    %4 = loop.const dense<1> : i32
    %5 = loop.const dense<31> : i64
    %6 = loop.const dense<1073741824> : i64
    %7 = loop.const dense<16> : i32
    %8 = loop.const dense<12> : index
    %9 = loop.const dense<4> : index
    %10 = loop.const dense<3> : index
    %11 = loop.const dense<2> : index
    %12 = loop.const dense<1> : index
    %13 = loop.const dense<8> : index
    %14 = loop.const dense<128> : index
    %15 = loop.const dense<0> : index
    %acc = loop.var %start : !loop.variable<i32>
    %acc_1 = loop.var %start : !loop.variable<i32>
    %acc_2 = loop.var %start : !loop.variable<i32>
    %acc_3 = loop.var %start : !loop.variable<i32>
    loop.for %tap = %15 to %14 do {
      %16 = loop.load %input, %tap : i8
      %17 = loop.cast %16 : i32
      %18 = loop.mul %tap, %13 : index
      %19 = loop.offset %weights, %18 : !loop.const_ptr
      %20 = loop.load %19, %15 : ui8
      %21 = loop.cast %20 : i32
      %22 = loop.mul %17, %21 : i32
      %23 = loop.get %acc : i32
      %24 = loop.add %23, %22 : i32
      loop.set %acc, %24
      %25 = loop.load %19, %12 : ui8
      %26 = loop.cast %25 : i32
      %27 = loop.mul %17, %26 : i32
      %28 = loop.get %acc_1 : i32
      %29 = loop.add %28, %27 : i32
      loop.set %acc_1, %29
      %30 = loop.load %19, %11 : ui8
      %31 = loop.cast %30 : i32
      %32 = loop.mul %17, %31 : i32
      %33 = loop.get %acc_2 : i32
      %34 = loop.add %33, %32 : i32
      loop.set %acc_2, %34
      %35 = loop.load %19, %10 : ui8
      %36 = loop.cast %35 : i32
      %37 = loop.mul %17, %36 : i32
      %38 = loop.get %acc_3 : i32
      %39 = loop.add %38, %37 : i32
      loop.set %acc_3, %39
    }
    %totals = loop.stack {size = 16} : !loop.ptr
    %40 = loop.get %acc : i32
    loop.store %40, %totals, %15
    %41 = loop.get %acc_1 : i32
    loop.store %41, %totals, %9
    %42 = loop.get %acc_2 : i32
    loop.store %42, %totals, %13
    %43 = loop.get %acc_3 : i32
    loop.store %43, %totals, %8
    loop.for %i = %15 to %9 do {
      %44 = loop.mul %i, %9 : index
      %45 = loop.mul %44, %9 : index
      %46 = loop.offset %records, %45 : !loop.const_ptr
      %47 = loop.load %totals, %44 : i32
      %48 = loop.load %46, %15 : i32
      %49 = loop.add %47, %48 : i32
      %50 = loop.load %46, %8 : i32
      %51 = loop.load %46, %9 : i32
      %52 = loop.load %46, %13 : i32
      %53 = loop.shl %52, %7 : i32
      %54 = loop.add %51, %53 : i32
      %55 = loop.cast %49 : i64
      %56 = loop.cast %54 : i64
      %57 = loop.mul %55, %56 : i64
      %58 = loop.add %57, %6 : i64
      %59 = loop.shr %58, %5 : i64
      %60 = loop.cast %59 : i32
      %61 = loop.shl %4, %50 : i32
      %62 = loop.sub %61, %4 : i32
      %63 = loop.shr %62, %4 : i32
      %64 = loop.shr %60, %3 : i32
      %65 = loop.sub %63, %64 : i32
      %66 = loop.shr %60, %50 : i32
      %67 = loop.and %60, %62 : i32
      %68 = loop.sub %65, %67 : i32
      %69 = loop.shr %68, %3 : i32
      %70 = loop.sub %66, %69 : i32
      %71 = loop.add %70, %2 : i32
      %72 = loop.max %1, %71 : i32
      %73 = loop.min %0, %72 : i32
      %74 = loop.cast %73 : i8
      loop.store %74, %output, %i
    }
  }
  loop.func @portable_dense_0(%input: !loop.const_ptr, %output: !loop.ptr, %weights: !loop.const_ptr, %records: !loop.const_ptr) do {
    %0 = loop.const dense<-128> : i32
    %1 = loop.const dense<128> : index
    %2 = loop.const dense<0> : index
    %3 = loop.const dense<0> : i32
    %total = loop.var %3 : !loop.variable<i32>
    loop.for %tap = %2 to %1 do {
      %4 = loop.load %input, %tap : i8
      %5 = loop.cast %4 : i32
      %6 = loop.get %total : i32
      %7 = loop.add %6, %5 : i32
      loop.set %total, %7
    }
    %8 = loop.get %total : i32
    %9 = loop.mul %8, %0 : i32
    loop.call @block_product_0 %input, %weights, %records, %output, %9
  }
  loop.func @softmax_0(%input: !loop.const_ptr, %output: !loop.ptr, %exponentials: !loop.const_ptr) do {
    %0 = loop.const dense<127> : i32
    %1 = loop.const dense<-128> : i32
    %2 = loop.const dense<35> : i32
    %3 = loop.const dense<1> : i64
    %4 = loop.const dense<3> : index
    %5 = loop.const dense<1515870810> : i32
    %6 = loop.const dense<31> : i64
    %7 = loop.const dense<1073741824> : i64
    %8 = loop.const dense<-1010580540> : i64
    %9 = loop.const dense<1073741824> : i32
    %10 = loop.const dense<2> : i32
    %11 = loop.const dense<536870912> : i32
    %12 = loop.const dense<4> : i32
    %13 = loop.const dense<134217728> : i32
    %14 = loop.const dense<8> : i32
    %15 = loop.const dense<8388608> : i32
    %16 = loop.const dense<16> : i32
    %17 = loop.const dense<32768> : i32
    %18 = loop.const dense<1> : i32
    %19 = loop.const dense<2147483647> : i64
    %20 = loop.const dense<4095> : i32
    %21 = loop.const dense<12> : i32
    %22 = loop.const dense<2047> : i32
    %23 = loop.const dense<31> : i32
    %24 = loop.const dense<0> : i64
    %25 = loop.const dense<4> : index
    %26 = loop.const dense<0> : index
    %27 = loop.load %input, %26 : i8
    %total = loop.var %27 : !loop.variable<i8>
    loop.for %i = %26 to %25 do {
      %28 = loop.get %total : i8
      %29 = loop.load %input, %i : i8
      %30 = loop.max %28, %29 : i8
      loop.set %total, %30
    }
    %31 = loop.get %total : i8
    %sum = loop.var %24 : !loop.variable<i64>
    loop.for %i_1 = %26 to %25 do {
      %32 = loop.cast %31 : index
      %33 = loop.load %input, %i_1 : i8
      %34 = loop.cast %33 : index
      %35 = loop.sub %32, %34 : index
      %36 = loop.mul %35, %25 : index
      %37 = loop.load %exponentials, %36 : i32
      %38 = loop.shr %37, %23 : i32
      %39 = loop.sub %22, %38 : i32
      %40 = loop.shr %37, %21 : i32
      %41 = loop.and %37, %20 : i32
      %42 = loop.sub %39, %41 : i32
      %43 = loop.shr %42, %23 : i32
      %44 = loop.sub %40, %43 : i32
      %45 = loop.cast %44 : i64
      %46 = loop.get %sum : i64
      %47 = loop.add %46, %45 : i64
      loop.set %sum, %47
    }
    %48 = loop.get %sum : i64
    %49 = loop.min %48, %19 : i64
    %50 = loop.cast %49 : i32
    %51 = loop.lt %50, %17 : i1
    %52 = loop.shl %50, %16 : i32
    %53 = loop.select %51, %52, %50 : i32
    %54 = loop.add %18, %16 : i32
    %55 = loop.select %51, %54, %18 : i32
    %56 = loop.lt %53, %15 : i1
    %57 = loop.shl %53, %14 : i32
    %58 = loop.select %56, %57, %53 : i32
    %59 = loop.add %55, %14 : i32
    %60 = loop.select %56, %59, %55 : i32
    %61 = loop.lt %58, %13 : i1
    %62 = loop.shl %58, %12 : i32
    %63 = loop.select %61, %62, %58 : i32
    %64 = loop.add %60, %12 : i32
    %65 = loop.select %61, %64, %60 : i32
    %66 = loop.lt %63, %11 : i1
    %67 = loop.shl %63, %10 : i32
    %68 = loop.select %66, %67, %63 : i32
    %69 = loop.add %65, %10 : i32
    %70 = loop.select %66, %69, %65 : i32
    %71 = loop.lt %68, %9 : i1
    %72 = loop.shl %68, %18 : i32
    %normalised = loop.select %71, %72, %68 : i32
    %73 = loop.add %70, %18 : i32
    %74 = loop.select %71, %73, %70 : i32
    %75 = loop.cast %normalised : i64
    %76 = loop.mul %75, %8 : i64
    %77 = loop.add %76, %7 : i64
    %78 = loop.shr %77, %6 : i64
    %79 = loop.cast %78 : i32
    %80 = loop.add %79, %5 : i32
    %estimate = loop.var %80 : !loop.variable<i32>
    loop.for %i_2 = %26 to %4 do {
      %81 = loop.get %estimate : i32
      %82 = loop.cast %81 : i64
      %83 = loop.mul %75, %82 : i64
      %84 = loop.add %83, %7 : i64
      %85 = loop.shr %84, %6 : i64
      %86 = loop.cast %85 : i32
      %87 = loop.sub %11, %86 : i32
      %88 = loop.cast %87 : i64
      %89 = loop.mul %82, %88 : i64
      %90 = loop.add %89, %7 : i64
      %91 = loop.shr %90, %6 : i64
      %92 = loop.cast %91 : i32
      %93 = loop.shl %92, %10 : i32
      %94 = loop.add %81, %93 : i32
      loop.set %estimate, %94
    }
    %95 = loop.get %estimate : i32
    %96 = loop.cast %95 : i64
    %97 = loop.shl %96, %3 : i64
    %98 = loop.min %97, %19 : i64
    %99 = loop.cast %98 : i32
    %100 = loop.sub %2, %74 : i32
    loop.for %i_3 = %26 to %25 do {
      %101 = loop.cast %31 : index
      %102 = loop.load %input, %i_3 : i8
      %103 = loop.cast %102 : index
      %104 = loop.sub %101, %103 : index
      %105 = loop.mul %104, %25 : index
      %106 = loop.load %exponentials, %105 : i32
      %107 = loop.cast %99 : i64
      %108 = loop.cast %106 : i64
      %109 = loop.mul %107, %108 : i64
      %110 = loop.add %109, %7 : i64
      %111 = loop.shr %110, %6 : i64
      %112 = loop.cast %111 : i32
      %113 = loop.cast %112 : i64
      %114 = loop.sub %100, %18 : i32
      %115 = loop.cast %114 : i64
      %116 = loop.shr %113, %115 : i64
      %117 = loop.add %116, %3 : i64
      %118 = loop.shr %117, %3 : i64
      %119 = loop.cast %118 : i32
      %120 = loop.add %119, %1 : i32
      %121 = loop.max %1, %120 : i32
      %122 = loop.min %0, %121 : i32
      %123 = loop.cast %122 : i8
      loop.store %123, %output, %i_3
    }
  }
  loop.func @run(%arena: !loop.ptr) do {
    %0 = loop.const dense<16> : index
    %1 = loop.const dense<1152> : index
    %2 = loop.const dense<256> : index
    %3 = loop.const dense<640> : index
    %4 = loop.address @padding_0 : !loop.const_ptr
    %5 = loop.address @records_0 : !loop.const_ptr
    %6 = loop.address @weights_0 : !loop.const_ptr
    %7 = loop.offset %arena, %3 : !loop.ptr
    %8 = loop.offset %arena, %2 : !loop.ptr
    loop.call @portable_conv_0 %arena, %7, %8, %4, %5, %6 {note = "conv2d int8[1, 16, 16, 1] -> int8[1, 8, 8, 8]", macs = 4608, layer = "layer0"}
    %9 = loop.address @padding_1 : !loop.const_ptr
    %10 = loop.address @records_1 : !loop.const_ptr
    %11 = loop.address @weights_1 : !loop.const_ptr
    %12 = loop.offset %arena, %1 : !loop.ptr
    loop.call @portable_conv_1 %7, %12, %arena, %9, %10, %11 {note = "conv2d int8[1, 8, 8, 8] -> int8[1, 4, 4, 8]", macs = 9216, layer = "layer1"}
    %13 = loop.address @weights_2 : !loop.const_ptr
    %14 = loop.address @records_2 : !loop.const_ptr
    loop.call @portable_dense_0 %12, %arena, %13, %14 {note = "dense int8[1, 128] -> int8[1, 4]", macs = 512, layer = "layer2"}
    %15 = loop.address @exponentials_0 : !loop.const_ptr
    %16 = loop.offset %arena, %0 : !loop.ptr
    loop.call @softmax_0 %arena, %16, %15 {note = "softmax int8[1, 4] -> int8[1, 4]", layer = "classes"}
  }
  loop.func @init(%arena: !loop.ptr) do {
  }
  loop.model {target = "c", arena_bytes = 1280, macs = 14336}
}
