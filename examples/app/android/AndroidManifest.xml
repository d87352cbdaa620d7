<manifest xmlns:android="http://schemas.android.com/apk/res/android">
    <application>
        <!-- From Android 12 on, an app may load only the vendor's libraries that it names. -->
        <uses-native-library android:name="libcdsprpc.so" android:required="false" />
    </application>
</manifest>
