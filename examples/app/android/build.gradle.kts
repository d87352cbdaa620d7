// Add these lines to your app's module. First run `./export.sh android-dsp`, and copy dsp/*_skel.so to
// src/main/jniLibs/arm64-v8a/.
android {
    defaultConfig {
        minSdk = 24
        ndk.abiFilters += "arm64-v8a"
    }
    externalNativeBuild.cmake.path = file("../CMakeLists.txt")
    packaging.jniLibs {
        // FastRPC opens a skel as a file, so it must be unpacked from the APK. The NDK cannot strip Hexagon's code.
        useLegacyPackaging = true
        keepDebugSymbols += "**/*_skel.so"
    }
}
